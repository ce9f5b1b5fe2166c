//! The site that `wagtail start` makes, adopted as a whole after its migrations.

use crate::project::{Project, numbers};

const SETTINGS: &str = r#"
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "shop"}}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
"#;

/// A model of the site's own, whose key has 64 bits.
const MODEL: &str = r#"
class Order(models.Model):
    id = models.BigAutoField(primary_key=True)
    item = models.TextField()
    page = models.ForeignKey(Page, on_delete=models.CASCADE)
"#;

const EDIT: &str = r#"
from django.contrib.auth.models import User
from django.test import Client
from home.models import HomePage, Order

user = User.objects.create_superuser("ann", password="secret")
assert User.objects.get(pk=user.pk) == user
browser = Client()
assert browser.login(username="ann", password="secret")

home = HomePage.objects.get()
form = {"title": "Our news", "slug": "news", "action-publish": "action-publish"}
assert browser.post(f"/admin/pages/add/home/homepage/{home.pk}/", form).status_code == 302
page = HomePage.objects.get(slug="news")
assert page.live and page.owner == user and page.live_revision.as_object().title == "Our news"
assert b"Our news" in Client().get("/news/").content
assert browser.get(f"/admin/pages/{page.pk}/history/").status_code == 200

print(Order.objects.get(pk=Order.objects.create(item="a", page=page).pk).pk)
"#;

#[test]
fn an_adopted_site_takes_a_user_and_publishes_a_page() {
    let app = Project::new();
    app.run("wagtail start site_config .");
    app.write("site_config/settings/local.py", SETTINGS);
    app.write("home/models.py", &(app.read("home/models.py") + MODEL));
    app.write("edit.py", EDIT);
    app.run("python manage.py makemigrations home");
    app.run("python manage.py migrate");

    let mut db = app.db();
    db.run("CREATE EXTENSION snowflake_id; SELECT snowflake_adopt_all()");
    let notices = db.notices();
    for skipped in ["auth_user", "wagtailcore_page", "django_migrations"] {
        assert!(notices.contains(&format!("skipping public.{skipped}:")), "{notices}");
    }

    let printed = app.run("python manage.py shell --no-imports --command __import__('edit')");
    app.assert_stored("home_order", &numbers(&printed));
    app.says("python manage.py makemigrations --check", "No changes detected");
}

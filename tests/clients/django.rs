//! A small Django project, through its own commands.

use crate::project::{Project, numbers};
use crate::recipe;

const DJANGO: &str = "python -m django";

const SETTINGS: &str = r#"
SECRET_KEY = "test"
INSTALLED_APPS = ["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions", "shop"]
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "shop"}}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
AUTH_USER_MODEL = "shop.User"
"#;

const FIXTURE: &str = r#"[{"model": "shop.order", "pk": 1, "fields": {"item": "tea"}}]"#;

const TESTS: &str = r#"
from django.contrib import auth
from django.test import TestCase
from shop.models import Order, User

class Keys(TestCase):
    fixtures = ["orders"]

    def test_new_rows_follow_the_fixture(self):
        order = Order.objects.create(item="a")
        self.assertGreater(order.id, 2**60)
        self.assertEqual([row.id for row in Order.objects.order_by("id")], [1, order.id])

    def test_a_new_user_stays_logged_in(self):
        user = User.objects.create_user("ann", password="secret")
        self.assertGreater(user.id, 2**60)
        self.assertTrue(self.client.login(username="ann", password="secret"))
        self.assertEqual(auth.get_user(self.client), user)
"#;

const INSERT: &str = r#"
from shop.models import Order
print(Order.objects.create(item="a").id)
print([order.id for order in Order.objects.bulk_create(Order(item=item) for item in "bcd")])
"#;

const LATER_MODEL: &str = r#"
class Invoice(models.Model):
    id = models.BigAutoField(primary_key=True)
    item = models.TextField()
"#;

#[test]
fn migrations_fixtures_and_logging_in() {
    let app = Project::new();
    app.write("settings.py", SETTINGS);
    app.write("shop/__init__.py", "");
    app.write("shop/models.py", &recipe("python django models"));
    app.write("shop/fixtures/orders.json", FIXTURE);
    app.write("shop/tests.py", TESTS);
    app.write("insert.py", INSERT);
    let django = |arguments: &str| format!("{DJANGO} {arguments} --settings settings");

    app.run(&django("makemigrations shop"));
    app.write("shop/migrations/0002_snowflake_keys.py", &recipe("python django migration"));
    // The signal also comes before the extension is there.
    app.run(&django("migrate contenttypes"));
    app.run(&django("migrate"));
    app.says(&django("makemigrations --check"), "No changes detected");
    app.says(&django("test"), "\nOK");

    let ids = numbers(&app.run(&django("shell --no-imports --command __import__('insert')")));
    assert_eq!(ids.len(), 4);
    app.assert_stored("shop_order", &ids);

    app.write("shop/models.py", &(app.read("shop/models.py") + LATER_MODEL));
    app.run(&django("makemigrations shop"));
    app.run(&django("migrate"));
    app.edit("insert.py", "Order", "Invoice");
    let ids = numbers(&app.run(&django("shell --no-imports --command __import__('insert')")));
    app.assert_stored("shop_invoice", &ids);
}

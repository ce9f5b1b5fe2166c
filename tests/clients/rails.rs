//! A small Rails application, through its own commands.

use crate::project::{Project, numbers};
use crate::recipe;

const APPLICATION: &str = r#"
require "rails"
require "active_record/railtie"
require "rails/test_unit/railtie"
class Shop < Rails::Application
  config.root = File.dirname(__dir__)
  config.eager_load = false
end"#;

const RAILS: &str = r#"
APP_PATH = File.expand_path("../config/application", __dir__)
require "pathname"
require "rails"
require "rails/commands""#;

const DATABASES: &str = "
development: { adapter: postgresql, database: shop }
test: { adapter: postgresql, database: shop_test }";

const CUSTOMERS: &str = "
class CreateCustomers < ActiveRecord::Migration[6.1]
  def change = create_table(:customers, id: :serial) { |t| t.text :item }
end";

const TEST: &str = r#"
require_relative "../config/environment"
require "rails/test_help"
class KeyTest < ActiveSupport::TestCase
  fixtures :all
  test "new rows follow the fixtures" do
    [orders(:tea), customers(:tea)].each do |fixture|
      row = fixture.class.create!(item: "a")
      assert_operator row.id, :>, 2**60
      assert_equal [fixture, row], fixture.class.order(:id).to_a
    end
  end
end"#;

fn application() -> Project {
    let app = Project::new();
    app.write("bin/rails", RAILS);
    app.write("Rakefile", "require_relative 'config/application'\nRails.application.load_tasks");
    app.write("config/application.rb", APPLICATION);
    app.write("config/environment.rb", "require_relative 'application'\nShop.initialize!");
    app.write("config/database.yml", DATABASES);
    app.write("app/models/order.rb", "class Order < ActiveRecord::Base; end");
    app.write("app/models/customer.rb", "class Customer < ActiveRecord::Base; end");
    app.write("db/migrate/1_create_orders.rb", &recipe("ruby create"));
    app.write("db/migrate/2_create_customers.rb", CUSTOMERS);
    app.write("db/migrate/3_adopt_customers.rb", &recipe("ruby adopt"));
    app.write("test/fixtures/orders.yml", "tea: { item: tea }");
    app.write("test/fixtures/customers.yml", "tea: { item: tea }");
    app.write("test/key_test.rb", TEST);
    app
}

fn rails(app: &Project, environment: &str, arguments: &str) -> String {
    let mut command = app.command(&format!("ruby bin/rails {arguments}"));
    // With it, Rails would make no test database.
    harness::output(command.env_remove("DATABASE_URL").env("RAILS_ENV", environment))
}

#[test]
fn migrations_schema_and_fixtures() {
    let app = application();
    rails(&app, "development", "db:create db:migrate");
    app.write("insert.rb", "puts %w[a b c].map { |item| Order.create!(item: item).id }");
    app.assert_stored("orders", &numbers(&rails(&app, "development", "runner insert.rb")));

    // Rails 7.1 writes this line by itself.
    let schema = app.read("db/schema.rb");
    let first = "  enable_extension \"plpgsql\"";
    app.edit("db/schema.rb", first, &format!("create_schema 'snowflake_id'\n{first}"));
    rails(&app, "test", "db:schema:load db:schema:dump");
    assert_eq!(app.read("db/schema.rb"), schema);

    assert!(rails(&app, "test", "test").contains("1 runs, 4 assertions, 0 failures, 0 errors"));
}

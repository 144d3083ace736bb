exports.up = async (knex) => {
  await knex.schema.createTable("users", (t) => {
    t.increments();
    t.string("mail", 50).notNullable().unique().comment("where to write");
    t.enu("role", ["reader", "writer"]).defaultTo("reader");
    t.jsonb("profile");
    t.timestamps(true, true);
  });
  await knex.schema.createTable("visits", (t) => {
    t.uuid("id").primary().defaultTo(knex.fn.uuid());
    t.integer("user_id").references("users.id").onDelete("CASCADE").index();
  });
  await knex.raw("CREATE TABLE events (name text) USING parquet");
};

exports.down = (knex) => knex.schema.dropTable("events").dropTable("visits").dropTable("users");

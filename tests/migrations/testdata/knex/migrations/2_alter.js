exports.up = (knex) =>
  knex.schema
    .alterTable("users", (t) => {
      t.integer("starts").notNullable().defaultTo(1);
      t.string("mail", 200).notNullable().alter();
    })
    .alterTable("users", (t) => t.renameColumn("mail", "email"))
    .alterTable("events", (t) => t.timestamp("at").defaultTo(knex.fn.now()));

exports.down = (knex) =>
  knex.schema
    .alterTable("events", (t) => t.dropColumn("at"))
    .alterTable("users", (t) => t.dropColumn("starts"))
    .alterTable("users", (t) => t.renameColumn("email", "mail"));

// An application that migrates as it starts, and then does some work.
const knex = require("knex")({
  client: "pg",
  connection: process.argv[2],
  migrations: { directory: __dirname + "/migrations" },
});

async function main() {
  const [, applied] = await knex.migrate.latest();
  await knex.transaction(async (tx) => {
    const [user] = await tx("users")
      .insert({ email: "a@example.com", profile: { likes: ["tea"] } })
      .onConflict("email")
      .merge({ starts: tx.raw("users.starts + 1") })
      .returning(["id", "starts"]);
    await tx("visits").insert({ user_id: user.id });
    await tx("events").del();
    await tx("events").insert({ name: "start " + user.starts });
  });
  await knex.raw("SELECT metastore.expire_history(table_name => ?, older_than => now())", ["events"]);
  await knex.raw("SELECT metastore.delete_expired_files()");
  const users = await knex("users").select("starts", "role", "profile").where("email", "like", "a@%");
  const columns = Object.keys(await knex("events").columnInfo()).sort();
  console.log(JSON.stringify({ applied: applied.length, users, columns }));
}

main().finally(() => knex.destroy());

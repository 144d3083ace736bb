import org.flywaydb.core.Flyway;

/** Runs Flyway. Its arguments are a JDBC address, a folder of migrations, and migrate or clean. */
class Run {
    public static void main(String[] args) {
        Flyway flyway = Flyway.configure()
            .dataSource(args[0], "postgres", "secret")
            .locations("filesystem:" + args[1])
            .cleanDisabled(false)
            .load();
        if (args[2].equals("clean")) {
            flyway.clean();
        } else {
            flyway.migrate();
        }
    }
}

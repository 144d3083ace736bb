import java.sql.*;

/** Usage: Autosave URL PASSWORD, against the tables of savepoint_test.go. */
public class Autosave {
    static void run(Connection conn, String sql, Object... args) throws SQLException {
        try (PreparedStatement statement = conn.prepareStatement(sql)) {
            for (int i = 0; i < args.length; i++) statement.setObject(i + 1, args[i]);
            statement.execute();
        }
    }

    static void fails(String code, Connection conn, String sql, Object... args) throws SQLException {
        try {
            run(conn, sql, args);
        } catch (SQLException e) {
            if (code.equals(e.getSQLState())) return;
            throw e;
        }
        throw new AssertionError(sql + " succeeded, want " + code);
    }

    public static void main(String[] args) throws SQLException {
        String label = "INSERT INTO labels (label) VALUES (?)";
        // The driver sets a savepoint of one name before each statement, and releases none.
        try (Connection conn = DriverManager.getConnection(args[0] + "?autosave=always&prepareThreshold=1", "postgres", args[1])) {
            conn.setAutoCommit(false);
            run(conn, label, "before");
            run(conn, "INSERT INTO loads VALUES (?, ?)", 1, "before");
            fails("23505", conn, label, "before");
            run(conn, label, "between");
            fails("23502", conn, "INSERT INTO loads VALUES (?, 'lost'), (NULL, 'lost')", 2);
            run(conn, "INSERT INTO loads SELECT id, label FROM labels WHERE label = ?", "between");
            fails("23505", conn, label + ", (?)", "lost", "between");
            fails("22P02", conn, "UPDATE loads SET label = CAST(label AS int)::text");
            run(conn, "UPDATE labels SET label = label || ', changed' WHERE id = ?", 3);
            run(conn, "UPDATE loads SET label = label || ', changed' WHERE n = ?", 3);
            fails("42P01", conn, "SELECT * FROM nowhere");

            Savepoint own = conn.setSavepoint();
            run(conn, "DELETE FROM labels");
            run(conn, "DELETE FROM loads");
            conn.rollback(own);

            run(conn, label, "after");
            run(conn, "INSERT INTO loads VALUES (currval('labels_id_seq'), ?)", "after");
            fails("42601", conn, "SELEC 1");
            conn.commit();
        }
    }
}

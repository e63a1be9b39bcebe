//! Winddown's coordination stores: SQLite, Postgres and ZooKeeper.

"""The Embedded and Memory stores, which are one SQLite database on disk or in memory.

Each event is stored once, in the log. One reader goes through the log for all triggers. An event that a
trigger cannot finish at once gets a row in the table `waiting`, which keeps its record from being trimmed.
A parked event is such a row with no due time.

`SqliteStore`, its reader and its queues run on the event loop. The queues collect changes in memory, and the
store saves those in one transaction with the reader's position. So the database always shows one consistent
moment.

SQLite blocks, so `Database` and its tables are used only through the store's `DatabaseThread`. That also
reopens a file that was deleted or replaced, rebuilds a damaged one, and counts the events that went with it.
"""

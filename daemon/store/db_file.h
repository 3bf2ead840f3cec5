/*
 * Reads the rows of a damaged database from its pages. SQLite gives up on a whole table when a page
 * near its root is damaged, and on the whole file when the first page is; here a damaged page costs
 * only the rows that were on it. The layout is that of https://sqlite.org/fileformat2.html, with
 * the store's page size and pointer map. Nothing in the file is trusted.
 */
#pragma once

#include "daemon/store/db.h"

#define DB_FILE_MAX_COLUMNS 12

struct db_file;

/* Opens a database and its write-ahead log, and changes neither. */
int db_file_open(const char *path, struct db_file **ret);
void db_file_close(struct db_file *file);

/* Begins to read the table whose b-tree has this root page. */
int db_file_start(struct db_file *file, uint32_t root);
/* `row` has `columns` values, and is ended as DB_VALUES() would. */
typedef int (*db_row_fn)(void *data, const struct db_value *row, size_t columns);
/* Reads one more page of that table. Returns the bytes that it read, or 0 at the end. */
int64_t db_file_read(struct db_file *file, db_row_fn each, void *data);
/* How many pages or rows could not be read since db_file_start(). */
size_t db_file_failures(const struct db_file *file);

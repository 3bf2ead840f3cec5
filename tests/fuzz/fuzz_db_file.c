/* The pages of a damaged database. What follows the first PAGES of them is its write-ahead log. */
#include "daemon/store/db_file.h"

#include "lib/hash.h"

#define PAGES 8
#define PAGE_BYTES 4096

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int touch_row(void *sum, const struct db_value *row, size_t columns)
{
	if (columns > DB_FILE_MAX_COLUMNS || row[columns].type)
		abort();
	for (size_t i = 0; i < columns; i++)
		if (row[i].data)
			*(uint64_t *)sum += hash_bytes(row[i].data, (size_t)row[i].number);
	return 0;
}

static void save(const char *path, const uint8_t *data, size_t size)
{
	__cleanup(fclosep) FILE *file = fopen(path, "we");

	if (!file || fwrite(data, 1, size, file) != size)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t main_size = MIN(size, (size_t)PAGES * PAGE_BYTES);
	char path[PATH_MAX], log[PATH_MAX + 8];
	struct db_file *file = NULL;
	uint64_t sum = 0;

	snprintf(path, sizeof(path), "%s/fuzz-db-%d", getenv("TMPDIR") ?: "/tmp", getpid());
	snprintf(log, sizeof(log), "%s-wal", path);
	save(path, data, main_size);
	save(log, data + main_size, size - main_size);
	if (db_file_open(path, &file) < 0)
		abort();
	unlink(path);
	unlink(log);
	for (uint32_t root = 1; root <= PAGES && db_file_start(file, root) == 0; root++)
		while (db_file_read(file, touch_row, &sum) > 0)
			continue;
	db_file_close(file);
	return 0;
}

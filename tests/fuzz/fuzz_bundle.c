/* A bundle of an untrusted store, as it is after its header: a copy holds what the original gave.
 */
#include <assert.h>

#include "daemon/store/catalog.h"
#include "daemon/store/schema.h"
#include "lib/hash.h"

#define INTERVALS 6

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct catalog *emptied(struct catalog **catalog)
{
	int r = *catalog ? db_run((*catalog)->db, "DELETE FROM blobs", NULL)
			 : catalog_open(":memory:", DB_SCRATCH, catalog)
				   ?: schema_migrate((*catalog)->db, 0, STORE_VERSION);

	assert(r == 0);
	blobs_reset(&(*catalog)->blobs);
	return *catalog;
}

static struct blob_owner owner_of(int64_t index)
{
	return (struct blob_owner){ .first_id = index * BLOBS_PER_ID,
				    .last_id = (index + 1) * BLOBS_PER_ID - 1 };
}

static void plant_bundle(struct catalog *catalog, const uint8_t *data, size_t size)
{
	__cleanup(bytes_free) struct bytes plain = { 0 };
	__cleanup(bytes_free) struct bytes blob = { 0 };
	int r;

	bytes_put(&plain, BLOB_MAX_BYTES);
	bytes_put_raw(&plain, data, size);
	r = blob_compress(&catalog->codec, &plain, NULL, 0, &blob)
		    ?: db_run(catalog->db, "INSERT INTO blobs VALUES (?, ?)",
			      DB_VALUES(DB_INT(owner_of(INTERVALS - 1).last_id),
					DB_BLOB(&blob.data)));
	assert(r == 0);
}

static int add_hash(void *sum, struct cursor plain)
{
	*(uint64_t *)sum += hash_bytes(plain.at, (size_t)(plain.end - plain.at));
	return 0;
}

static uint64_t checksum(struct catalog *catalog)
{
	__cleanup(bytes_free) struct bytes plain = { 0 };
	uint64_t sum = 0;

	for (int64_t i = 0; i < INTERVALS; i++) {
		struct blob_owner owner = owner_of(i);

		blobs_load(&catalog->blobs, &owner, owner.first_id, &plain);
		blobs_walk(&catalog->blobs, &owner, add_hash, &sum);
		sum = hash_u64(sum);
	}
	return sum;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct catalog *from, *to;
	uint64_t expected;
	int r = 0;

	plant_bundle(emptied(&from), data, size);
	expected = checksum(from);
	emptied(&to);
	/* This fails if two blobs have the same id. */
	for (int64_t i = 0; r == 0 && i < INTERVALS; i++) {
		struct blob_owner owner = owner_of(i);

		r = blobs_copy(&from->blobs, &to->blobs, &owner, -1);
	}
	if (r == 0 && blobs_flush(&to->blobs) == 0)
		assert(checksum(to) == expected);
	return 0;
}

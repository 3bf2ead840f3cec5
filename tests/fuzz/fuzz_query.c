/* Any JSON is either refused with a message or a Query that can judge a sample. */
#include <assert.h>

#include "daemon/query/notices.h"
#include "daemon/server/parameters.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const values[] = { "/a.slice/b.service", "fsync;nfs_fsync", "612;7",
					      "8" };
	json_auto_t *spec = json_loadb((const char *)data, size, JSON_DECODE_ANY, NULL);
	__cleanup(dict_freep) struct dict *dict = dict_new();
	struct query_turns turns = { .memory = GIB };
	struct query_limits limits = { &turns, .large = true };
	__cleanup(query_done) struct query query = { .until_ns = 20000 * NS_PER_DAY,
						     .dict = dict,
						     .pool = pool_new(&limits) };
	struct error error = { 0 };

	if (read_query(spec, &query, &error) < 0) {
		assert(error.message[0]);
		return 0;
	}
	assert(query.since_ns >= 0 && query.since_ns <= query.until_ns);
	for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
		struct labels labels;

		for (int label = 0; label < LABEL_COUNT; label++)
			labels.value[label] = dict_add_string(dict, values[i]);
		query_match_sample(&query, query.signal,
				   &(struct sample){ .labels = dict_add_labels(dict, &labels) });
	}
	query_explain_empty(&query, "samples");
	return 0;
}

/* The few steps that every test of stored data takes. */
#include "tests/unit/support/stores.h"

#include "tests/unit/support/planted.h"

struct config stores_config(const char *directory)
{
	struct config config = {
		.memory = 64 * MIB,
		.store = 512 * MIB,
		.retention = 14 * NS_PER_DAY,
		.latency.slowest = 8,
	};

	snprintf(config.state_dir, sizeof(config.state_dir), "%s", directory);
	snprintf(config.socket, sizeof(config.socket), "%s/profd.sock", directory);
	return config;
}

int stores_settle(struct store *store, int64_t now_ns, struct error *error)
{
	int r;

	while ((r = store_maintain(store, now_ns, error)) > 0)
		continue;
	return r;
}

int stores_plant(struct store *store, const json_t *list, int64_t now_ns, struct error *error)
{
	int64_t next_ns = now_ns - NS_PER_MIN;

	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *json = json_array_get(list, i);

		for (int64_t copy = 0; copy < MAX(json_i64(json, "repeat"), 1); copy++) {
			__cleanup(interval_freep) struct interval *interval =
				planted_interval(json, now_ns, next_ns);
			int64_t shift;
			int r;

			if (!interval)
				return -ENOMEM;
			shift = copy ? next_ns - interval->start_ns : 0;
			interval->start_ns += shift;
			interval->end_ns += shift;
			vec_foreach(call, &interval->calls)
				call->start_ns += shift;
			vec_foreach(event, &interval->events) {
				event->time_ns += shift;
				event->last_ns += shift;
			}
			next_ns = interval->end_ns;
			r = store_write(store, &interval, 1, error);
			if (r < 0)
				return r;
		}
	}
	return 0;
}

/*
 * plant_incidents CONFIG < JSON: like plant_store, but the intervals pass the monitor on their way
 * to the store, as in a daemon that runs once with this configuration. At the end the store is
 * rolled up and expired, as it would be at the time of the last interval. No cause is stored.
 * Each time that the monitor asks for a short interval, its length in seconds is printed.
 */
#include "daemon/config/file.h"
#include "daemon/incidents/monitor.h"
#include "tests/unit/support/planted.h"
#include "tests/unit/support/stores.h"

static void report(void *data, const struct symptom_rows *symptoms, bool explain,
		   const atomic_bool *cancelled, struct incident_report *ret)
{
}

static void boost(void *data, bool wanted)
{
}

static void close_early(void *data, int64_t age_ns)
{
	printf("%g\n", (double)age_ns / NS_PER_SEC);
}

static int plant(struct store *store, struct monitor *monitor, const json_t *list,
		 struct error *error)
{
	int64_t next_ns = 0;
	const json_t *json;
	size_t i;

	json_array_foreach(list, i, json) {
		__cleanup(interval_freep) struct interval *interval =
			planted_interval(json, 0, next_ns);
		int r;

		if (!interval)
			return -ENOMEM;
		next_ns = interval->end_ns;
		monitor_annotate(monitor, interval);
		monitor_observe(monitor, interval);
		r = store_write(store, &interval, 1, error);
		if (r < 0)
			return r;
	}
	return stores_settle(store, next_ns, error);
}

int main(int argc, char **argv)
{
	json_auto_t *list = json_loadf(stdin, 0, NULL);
	struct monitor *monitor = NULL;
	struct error error = { 0 };
	struct store *store = NULL;
	struct config config;
	int r;

	if (argc != 2 || !json_is_array(list)) {
		fputs("usage: plant_incidents CONFIG < JSON\n", stderr);
		return 2;
	}
	r = config_load(argv[1], true, &config, &error);
	if (r == 0)
		r = store_open(&config, &store, &error);
	if (r == 0)
		r = monitor_new(&config, store,
				&(struct monitor_hooks){ NULL, report, boost, close_early },
				&monitor);
	if (r == 0)
		r = plant(store, monitor, list, &error);
	if (r < 0)
		fprintf(stderr, "plant_incidents: %s\n", error_text(&error, r));
	monitor_free(monitor);
	if (store)
		store_close(store);
	return r < 0;
}

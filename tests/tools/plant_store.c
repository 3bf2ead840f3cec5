/*
 * plant_store DIR [--roll-up] < JSON: adds an array of intervals, oldest first, to the store in
 * DIR, for `profd --no-collect` to serve. tests/unit/support/planted.h describes them.
 * Nothing expires, however old.
 */
#include "tests/unit/support/stores.h"

int main(int argc, char **argv)
{
	int64_t now_ns = clock_ns(CLOCK_REALTIME);
	struct error error = { 0 };
	struct store *store = NULL;
	struct config config;
	json_error_t problem;
	json_t *list;
	int r;

	if (argc != 2 && !(argc == 3 && streq(argv[2], "--roll-up"))) {
		fputs("usage: plant_store DIR [--roll-up] < JSON\n", stderr);
		return 2;
	}
	config = stores_config(argv[1]);
	config.retention = 100 * 365 * NS_PER_DAY;
	list = json_loadf(stdin, 0, &problem);
	if (json_is_array(list))
		r = store_open(&config, &store, &error);
	else
		r = error_set(&error, -EINVAL, "expected a JSON array: %s", problem.text);
	if (r == 0)
		r = stores_plant(store, list, now_ns, &error);
	if (r == 0 && argc == 3)
		r = stores_settle(store, now_ns, &error);
	if (r < 0)
		fprintf(stderr, "plant_store: %s\n", error_text(&error, r));
	store_close(store);
	json_decref(list);
	return r < 0;
}

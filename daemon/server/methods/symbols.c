/* io.profd.symbols: what lacks names, and debug files that come late. */
#include "daemon/query/symbols.h"

#include "daemon/server/method.h"
#include "daemon/symbols/cache.h"

#define RECHECK_MAX 256

EMBED(symbols_description, "include/varlink/io.profd.symbols.varlink");

static int recheck(struct request *request, json_t **ret, struct error *error)
{
	const struct services *services = request->services;
	const json_t *files = json_object_get(request->parameters, "files");
	json_t *file;
	size_t i;

	if (json_array_size(files) > RECHECK_MAX)
		return error_set(error, -E2BIG, "at most %d files can be checked at once",
				 RECHECK_MAX);
	json_array_foreach(files, i, file) {
		int r = symbols_recheck(services->symbols, json_text(file, "key"),
					json_text(file, "path"));

		if (r < 0)
			return error_set(error, r, "cannot check more files now: %s", strerror(-r));
	}
	*ret = json_object();
	return services_flush(services, error);
}

static int debug_directory(struct request *request, json_t **ret, struct error *error)
{
	__autofree char *state_dir = realpath(request->services->config->state_dir, NULL);

	if (!state_dir)
		return error_set(error, -errno, "cannot find the state directory: %m");
	*ret = json_pack("{ss+}", "path", state_dir, "/" FETCHED_DIRECTORY);
	return *ret ? 0 : -ENOMEM;
}

static const struct method methods[] = {
	{ "Unnamed", .query = query_unnamed },
	{ "Recheck", METHOD_ROOT | METHOD_COLLECTS, .call = recheck },
	{ "DebugDirectory", METHOD_ROOT | METHOD_COLLECTS, .call = debug_directory },
	{ 0 },
};

const struct interface symbols_interface = { "io.profd.symbols", symbols_description, methods };

/* io.profd.symbols: what lacks names, and debug files that come late. */
#include "daemon/query/symbols.h"

#include "daemon/server/method.h"
#include "daemon/symbols/cache.h"
#include "daemon/symbols/frames.h"

#define RECHECK_MAX 256

EMBED(symbols_description, "include/varlink/io.profd.symbols.varlink");

static const char *remedy_of(const struct unnamed_key *key)
{
	if (key->problem == PROBLEM_STRIPPED && !key->build_id)
		return "it has no build id to find a debug file by; run an unstripped build, or "
		       "link it with --build-id";
	return problem_remedy(key->problem);
}

static int method_unnamed(struct request *request, struct query *query, json_t *reply,
			  struct error *error)
{
	json_auto_t *status = json_object();
	json_t *rows = put_list(reply, "rows");
	struct unnamed unnamed;
	int r = query_unnamed(query, &unnamed, error);

	if (r == 0)
		r = symbols_status(query->symbols, status);
	if (r < 0)
		return r;
	put_totals(reply, query, &unnamed.total);
	PUT(reply, VALUE("unnamed", query->signal, unnamed.self),
	    VALUE("unnamed_functions", query->signal, unnamed.functions),
	    FIELD("runtimes",
		  json_incref(json_object_get(json_object_get(status, "symbols"), "runtimes"))
			  ?: json_array()),
	    NUMBER("row_count", unnamed.rows.count));
	unnamed.rows.count =
		apply_limit(unnamed.rows.count, parameter_size(request->parameters, "limit"));
	vec_foreach(row, &unnamed.rows)
		APPEND(rows, STRING("dso", query, row->key.name),
		       STRING("path", query, row->key.path),
		       STRING("build_id", query, row->key.build_id),
		       STRING("key", query, dict_object(query->dict, row->object)->key),
		       TEXT("problem", problem_word(row->key.problem)),
		       TEXT("remedy", remedy_of(&row->key)), NUMBER("samples", row->samples),
		       VALUE("self", query->signal, row->self),
		       PERCENT("self_percent", row->self, unnamed.total.value),
		       VALUE("stacks", query->signal, row->stacks),
		       PERCENT("stacks_percent", row->stacks, unnamed.total.value));
	return 0;
}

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
	{ "Unnamed", .query = method_unnamed },
	{ "Recheck", METHOD_ROOT | METHOD_COLLECTS, .call = recheck },
	{ "DebugDirectory", METHOD_ROOT | METHOD_COLLECTS, .call = debug_directory },
	{ 0 },
};

const struct interface symbols_interface = { "io.profd.symbols", symbols_description, methods };

/* io.profd.probes: listing, adding and removing what is timed. */
#include "daemon/collect/drain.h"
#include "daemon/collect/latency/changes.h"
#include "daemon/collect/latency/list.h"
#include "daemon/server/method.h"

#define LONGEST_CHANGE_NS (365 * NS_PER_DAY)

static int list(struct request *request, json_t **ret, struct error *error)
{
	struct collect *collect = request->services->collect;
	const char *pattern = json_text(request->parameters, "pattern");
	json_t *probes = NULL;
	int r = latency_list(collect, *pattern ? pattern : NULL, &probes, error);

	if (r < 0)
		return r;
	*ret = json_pack("{so si}", "probes", probes, "limit", (int)latency_probe_limit(collect));
	return *ret ? 0 : -ENOMEM;
}

static int change(struct request *request, const char *text, bool removes, json_t **ret,
		  struct error *error)
{
	const json_t *parameters = request->parameters;
	struct probe_change wanted = { text, removes, json_flag(parameters, "save"),
				       json_flag(parameters, "wait"),
				       json_i64(parameters, "duration_ns") };
	json_auto_t *reply = json_pack("{s[]}", "probes");
	int r;

	if (!*json_text(parameters, removes ? "pattern" : "spec"))
		return error_set(error, -EINVAL, "'%s' is missing or empty",
				 removes ? "pattern" : "spec");
	if (wanted.for_ns < 0 || wanted.for_ns > LONGEST_CHANGE_NS)
		return error_set(
			error, -EINVAL,
			"a change can last up to 365 days; use --save to keep it for good");
	r = latency_change(request->services->collect, &wanted, json_object_get(reply, "probes"),
			   error);
	collect_flush(request->services->collect); /* Frees the ids of removed probes. */
	if (r == 0)
		*ret = TAKE(reply);
	return r;
}

static int add(struct request *request, json_t **ret, struct error *error)
{
	const char *name = json_text(request->parameters, "name");
	const char *spec = json_text(request->parameters, "spec");
	__autofree char *named = NULL;

	if (strpbrk(name, ":="))
		return error_set(error, -EINVAL, "a --name may hold neither ':' nor '='");
	if (*name && asprintf(&named, "%s=%s", name, spec) < 0) {
		named = NULL;
		return -ENOMEM;
	}
	return change(request, named ?: spec, false, ret, error);
}

static int remove_probes(struct request *request, json_t **ret, struct error *error)
{
	return change(request, json_text(request->parameters, "pattern"), true, ret, error);
}

EMBED(probes_description, "include/varlink/io.profd.probes.varlink");

const struct interface probes_interface = {
	"io.profd.probes",
	probes_description,
	(const struct method[]){
		{ "List", METHOD_COLLECTS | METHOD_LONG, .call = list },
		{ "Add", METHOD_COLLECTS | METHOD_ROOT, .call = add },
		{ "Remove", METHOD_COLLECTS | METHOD_ROOT, .call = remove_probes },
		{ 0 },
	},
};

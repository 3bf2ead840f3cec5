#include "daemon/collect/latency/recipe.h"

#include "daemon/collect/latency/ready_made.h"

static void recipe_of_block(struct recipe *recipe)
{
	recipe->hook = HOOK_BLOCK;
	recipe->route[0] = ROUTE_BLOCK;
	recipe->values = (struct value_names){
		.value = { [BLOCK_DEVICE] = { "dev", VALUE_DISK },
			   [BLOCK_OPERATION] = { "op", VALUE_BLOCK_OPERATION },
			   [BLOCK_SECTOR] = { "sector", VALUE_UNSIGNED },
			   [BLOCK_BYTES] = { "bytes", VALUE_UNSIGNED } },
		.bounded = 1U << BLOCK_DEVICE | 1U << BLOCK_OPERATION,
	};
}

static int recipe_of_ready_made(const struct ready_made *made, const struct catalog *catalog,
				struct recipe *recipe, struct error *error)
{
	struct pair_request request = { made->system, made->enter,
					made->system, made->exit,
					made->keys,   made->fields,
					NEST_KERNEL,  made->hook == HOOK_KEYED_PAIR };

	switch (made->hook) {
	case HOOK_BLOCK:
		recipe_of_block(recipe);
		return 0;
	case HOOK_RUN_QUEUE:
		recipe->hook = HOOK_RUN_QUEUE;
		recipe->route[0] = ROUTE_RUN_QUEUE;
		recipe->plan.flags = PLAN_ANY_CONTEXT;
		return 0;
	default:
		return recipe_of_pair(&request, catalog, recipe, error);
	}
}

static int recipe_of_named_pair(const struct spec *spec, const struct catalog *catalog,
				struct recipe *recipe, struct error *error)
{
	const struct pair *pair = catalog_pair(catalog, spec->system, spec->item);
	char enter[EVENT_NAME_SIZE], exit[EVENT_NAME_SIZE];
	struct pair_request request = {
		.enter = enter, .exit = exit, .fields = "", .nesting = NEST_KERNEL
	};

	if (!pair)
		return catalog_no_pair(catalog, spec->system, spec->item, error);
	if (pair->ready_made)
		return recipe_of_ready_made(pair->ready_made, catalog, recipe, error);
	request.system = request.exit_system = pair->system;
	snprintf(enter, sizeof(enter), "%s%s", pair->name, pair->enter_suffix);
	snprintf(exit, sizeof(exit), "%s%s", pair->name, pair->exit_suffix);
	recipe->uneven = streq(pair->name, "nfs_lookup_revalidate");
	if (recipe->uneven)
		recipe->caveat =
			"lookups that the cache answers may fire only one of its events, and are left out";
	return recipe_of_pair(&request, catalog, recipe, error);
}

/* Whether two events are a discovered pair or one system call, which stay on one thread. */
static bool stays_on_thread(const struct spec *spec, const struct catalog *catalog)
{
	const char *call = skip_prefix(spec->item, "sys_enter");
	const char *ended = skip_prefix(spec->exit_item, "sys_exit");

	if (call && ended)
		return streq(call, ended);
	vec_foreach(pair, &catalog->pairs) {
		const char *enter = skip_prefix(spec->item, pair->name);
		const char *exit = skip_prefix(spec->exit_item, pair->name);

		if (!pair->ready_made && enter && exit && streq(enter, pair->enter_suffix) &&
		    streq(exit, pair->exit_suffix))
			return true;
	}
	return false;
}

static int recipe_of_any_pair(const struct spec *spec, const struct catalog *catalog,
			      struct recipe *recipe, struct error *error)
{
	struct pair_request request = { spec->system,	 spec->item, spec->exit_system,
					spec->exit_item, spec->keys, spec->fields,
					NEST_FREE,	 false };
	const char *call = skip_prefix(spec->item, "sys_enter_");
	bool one_thread = stays_on_thread(spec, catalog);
	int r;

	if (streq(spec->system, spec->exit_system) && streq(spec->item, spec->exit_item))
		return error_set(
			error, -EINVAL,
			"--enter and --exit are the same tracepoint; count it with count:%s:%s",
			spec->system, spec->item);
	if (!one_thread)
		request.any_thread = *spec->keys;
	else if (!skip_prefix(spec->item, "sys_enter"))
		request.nesting = NEST_KERNEL;
	r = recipe_of_pair(&request, catalog, recipe, error);
	/* The kernel never skips the system call hooks, so they serve a pair that is one call. */
	if (r == 0 && one_thread && call && !*spec->fields)
		recipe_of_syscall(call, recipe, &(struct error){ 0 });
	return r;
}

int recipe_make(const struct spec *spec, const struct catalog *catalog, struct recipe *recipe,
		struct error *error)
{
	*recipe = (struct recipe){ .function = spec->item };
	switch (spec->kind) {
	case SPEC_NAMED_PAIR:
		return recipe_of_named_pair(spec, catalog, recipe, error);
	case SPEC_ANY_PAIR:
		return recipe_of_any_pair(spec, catalog, recipe, error);
	case SPEC_COUNT:
		return recipe_of_event(spec->system, spec->item, catalog, recipe, error);
	case SPEC_SYSCALL:
		return recipe_of_syscall(spec->item, recipe, error);
	case SPEC_KERNEL_FUNCTION:
		return recipe_of_kernel_function(spec->item, recipe, error);
	case SPEC_USER_FUNCTION:
		recipe->hook = HOOK_USER_FUNCTION;
		recipe->plan.nesting = NEST_USER;
		recipe->path = spec->path;
		return 0;
	}
	return -EINVAL;
}

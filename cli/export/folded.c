/* Folded stacks: "comm;outermost;...;innermost WEIGHT", one line for each distinct stack. */
#include <inttypes.h>

#include "cli/export/export.h"
#include "cli/export/stacks.h"

#define KERNEL_MARK "_[k]"

/* What a reader would take for syntax is spelled \xNN, as other bytes that are not text are. */
static void put_frame(const char *name, bool opens_line, FILE *stream)
{
	const char *end = name + strlen(name) - has_suffix(name, KERNEL_MARK);
	size_t plain = opens_line && (*name == '#' || *name == ' ') ? 0 : strcspn(name, ";");

	while (*name) {
		plain = MIN(plain, (size_t)(end - name));
		fwrite_unlocked(name, 1, plain, stream);
		name += plain;
		if (*name)
			fprintf(stream, "\\x%02x", *name++);
		plain = strcspn(name, ";");
	}
}

static void put_line(const struct stacks *stacks, size_t path, uint64_t weight, FILE *stream)
{
	size_t depth;
	const uint32_t *functions = stacks_path(stacks, path, &depth);

	for (size_t i = 0; i < depth; i++) {
		const struct function *function = stacks_function(stacks, functions[i]);

		if (i)
			putc_unlocked(';', stream);
		put_frame(stacks_name(stacks, function->name), i == 0, stream);
		if (code_is_kernel(function->kind))
			fputs_unlocked(KERNEL_MARK, stream);
	}
	fprintf(stream, " %" PRIu64 "\n", weight);
}

static uint64_t weight_of(const struct profile *profile, uint64_t ns)
{
	uint64_t per_second =
		profile->signal == SIGNAL_CPU ? profile->frequency : NS_PER_SEC / NS_PER_US;

	return (uint64_t)(((unsigned __int128)ns * per_second + NS_PER_SEC / 2) / NS_PER_SEC);
}

/*
 * It is the running total that gets rounded. Lines with a common prefix are neighbours, so the
 * whole, and every frame of a flame graph, is right to within 1 however light the lines are.
 */
int folded_write(const struct profile *profile, FILE *stream, size_t *ret_faint)
{
	/* Functions of the same name in different files read the same, so they share a line. */
	__cleanup(stacks_free) struct stacks stacks = { .by_name = true };
	__autofree uint32_t *order = NULL;
	__autofree uint64_t *ns = NULL;
	uint64_t total_ns = 0, printed = 0;

	if (stacks_sum_sorted(&stacks, profile, &ns, &order) < 0)
		return -ENOMEM;
	*ret_faint = 0;
	for (size_t i = 0; i < stacks_count(&stacks); i++) {
		uint64_t weight;

		total_ns += ns[order[i]];
		weight = weight_of(profile, total_ns) - printed;
		printed += weight;
		if (weight)
			put_line(&stacks, order[i], weight, stream);
		else
			++*ret_faint;
	}
	return 0;
}

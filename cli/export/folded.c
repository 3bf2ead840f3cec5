/* Folded stacks: "comm;outermost;...;innermost WEIGHT", one line for each distinct stack. */
#include <inttypes.h>

#include "cli/export/export.h"
#include "cli/export/stacks.h"
#include "lib/inlined.h"

/* As flamegraph.pl knows them. */
#define KERNEL_SUFFIX "_[k]"
#define INLINED_SUFFIX "_[i]"

/* What a reader would take for syntax is spelled \xNN, as other bytes that are not text are. */
static void put_frame(const char *name, bool opens_line, FILE *stream)
{
	bool inlined = !opens_line && has_suffix(name, INLINED_MARK);
	const char *end = name + strlen(name) - (inlined ? strlen(INLINED_MARK) : 0);
	bool ends_in_suffix = has_suffix(name, KERNEL_SUFFIX) || has_suffix(name, INLINED_SUFFIX);
	size_t plain = opens_line && (*name == '#' || *name == ' ') ? 0 : strcspn(name, ";");

	while (name < end) {
		plain = MIN(plain, (size_t)(end - name) - ends_in_suffix);
		fwrite_unlocked(name, 1, plain, stream);
		name += plain;
		if (name < end)
			fprintf(stream, "\\x%02x", *name++);
		plain = strcspn(name, ";");
	}
	if (inlined)
		fputs_unlocked(INLINED_SUFFIX, stream);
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
			fputs_unlocked(KERNEL_SUFFIX, stream);
	}
	fprintf(stream, " %" PRIu64 "\n", weight);
}

/* Samples at the configured frequency for CPU time, microseconds for other time, else the value. */
static uint64_t weight_of(const struct profile *profile, uint64_t value)
{
	uint64_t per_second = profile->signal == &signals[SIGNAL_CPU]
				      ? json_u64(profile->header, "frequency")
				      : NS_PER_SEC / NS_PER_US;

	if (profile->signal->unit != UNIT_NANOSECONDS)
		return value;
	return (uint64_t)(((unsigned __int128)value * per_second + NS_PER_SEC / 2) / NS_PER_SEC);
}

/*
 * The running total is rounded, not each line. Lines with a common prefix are neighbours, so the
 * whole, and every frame of a flame graph, is right to within 1 however small the lines are.
 */
int folded_write(struct profile *profile, FILE *stream)
{
	/* Functions of the same name in different files read the same, so they share a line. */
	__cleanup(stacks_free) struct stacks stacks = { .by_name = true };
	uint64_t total = 0, printed = 0, merged = 0;

	if (stacks_add(&stacks, profile) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < stacks_count(&stacks); i++) {
		total += stacks.values[stacks.order[i]];
		if (weight_of(profile, total) > printed)
			put_line(&stacks, stacks.order[i], weight_of(profile, total) - printed,
				 stream);
		else
			merged++;
		printed = weight_of(profile, total);
	}
	if (!merged)
		return 0;
	return json_push(
		json_object_get(profile->header, "notices"),
		json_sprintf(
			"stacks that weigh less than 1 (%s of them) are counted with their neighbours; the other formats keep them apart",
			format_count(merged).text));
}

/* The file format of speedscope: one sampled profile, in nanoseconds, with the process as root. */
#include <inttypes.h>

#include "cli/export/export.h"
#include "cli/export/stacks.h"
#include "version.h"

static void write_frames(const struct stacks *stacks, FILE *stream)
{
	for (size_t i = 0; i < intern_count(&stacks->functions); i++) {
		const struct function *function = stacks_function(stacks, i);
		const char *dso = stacks_name(stacks, function->dso);

		fputs(i ? ",\n{\"name\":" : "\n{\"name\":", stream);
		export_json_string(stream, stacks_name(stacks, function->name));
		if (*dso) {
			fputs(",\"file\":", stream);
			export_json_string(stream, dso);
		}
		fputc('}', stream);
	}
}

static void write_samples(const struct stacks *stacks, const uint32_t *order, const uint64_t *ns,
			  FILE *stream)
{
	uint64_t total = 0;

	fputs("\"samples\":[", stream);
	for (size_t i = 0; i < stacks_count(stacks); i++) {
		size_t depth;
		const uint32_t *path = stacks_path(stacks, order[i], &depth);

		fputs(i ? ",\n" : "\n", stream);
		for (size_t j = 0; j < depth; j++)
			fprintf(stream, "%c%" PRIu32, j ? ',' : '[', path[j]);
		fputc(']', stream);
	}
	fputs("],\n\"weights\":[", stream);
	for (size_t i = 0; i < stacks_count(stacks); i++) {
		fprintf(stream, "%s%" PRIu64, i ? "," : "", ns[order[i]]);
		total += ns[order[i]];
	}
	fprintf(stream, "],\n\"startValue\":0,\"endValue\":%" PRIu64, total);
}

int speedscope_write(const struct profile *profile, FILE *stream)
{
	__cleanup(stacks_free) struct stacks stacks = { 0 };
	__autofree uint32_t *order = NULL;
	__autofree uint64_t *ns = NULL;

	if (stacks_sum_sorted(&stacks, profile, &ns, &order) < 0)
		return -ENOMEM;
	fputs("{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\",\n"
	      "\"exporter\":\"profd@" PROFD_VERSION "\",\"activeProfileIndex\":0,\"name\":",
	      stream);
	export_json_string(stream, export_title(profile).text);
	fputs(",\n\"shared\":{\"frames\":[", stream);
	write_frames(&stacks, stream);
	fputs("]},\n\"profiles\":[{\"type\":\"sampled\",\"unit\":\"nanoseconds\",\"name\":",
	      stream);
	export_json_string(stream, export_window(profile).text);
	fputs(",\n", stream);
	write_samples(&stacks, order, ns, stream);
	fputs("}]}\n", stream);
	return 0;
}

/* Puts the page together. cli/web/report/data.js describes the data that it carries. */
#include "cli/export/html.h"

#include <inttypes.h>

#include "cli/export/export.h"
#include "cli/export/stacks.h"
#include "lib/timestamp.h"
#include "version.h"

EMBED(page_body, "cli/web/report/body.html");
EMBED(page_style, "cli/web/report/style.css");
EMBED(script_data, "cli/web/report/data.js");
EMBED(script_format, "cli/web/report/format.js");
EMBED(script_dom, "cli/web/report/dom.js");
EMBED(script_model, "cli/web/report/model.js");
EMBED(script_flame, "cli/web/report/flame.js");
EMBED(script_table, "cli/web/report/table.js");
EMBED(script_timeline, "cli/web/report/timeline.js");
EMBED(script_histogram, "cli/web/report/histogram.js");
EMBED(script_latency, "cli/web/report/latency.js");
EMBED(script_profile, "cli/web/report/profile.js");
EMBED(script_app, "cli/web/report/app.js");

static const char *const scripts[] = {
	script_data,	script_format,	script_dom,	 script_model,
	script_flame,	script_table,	script_timeline, script_histogram,
	script_latency, script_profile, script_app,
};

/* Where a sample belongs. */
struct place {
	uint32_t path, group;
};

/* One signal on its way into the page. */
struct signal_data {
	const struct profile *profile;
	struct stacks stacks;
	struct intern groups;	 /* Label sets, with the keys alone. */
	struct place *places;	 /* Of every sample, slice after slice. */
	uint32_t *order, *ranks; /* The paths as they are written, and each one's index there. */
	struct sample *sums;	 /* For each group, within one slice. */
};

static void signal_data_free(struct signal_data *data)
{
	stacks_free(&data->stacks);
	intern_free(&data->groups);
	free(data->places);
	free(data->order);
	free(data->ranks);
	free(data->sums);
}

/* "<" occurs only inside strings, where it could end the script element. */
static int write_escaped(const char *text, size_t size, void *stream)
{
	for (size_t i = 0; i < size; i++) {
		if (text[i] == '<')
			fputs("\\u003c", stream);
		else
			putc_unlocked(text[i], stream);
	}
	return 0;
}

static int write_value(const char *key, const json_t *value, FILE *stream)
{
	fprintf(stream, "\"%s\":", key);
	return json_dump_callback(value, write_escaped, stream, JSON_COMPACT) < 0 ? -ENOMEM : 0;
}

/* Writes the next of a list of numbers. There are millions, and printf() is slow. */
static void write_number(uint64_t number, bool *started, FILE *stream)
{
	char digits[24], *at = digits + sizeof(digits);

	do
		*--at = (char)('0' + number % 10);
	while (number /= 10);
	if (*started)
		*--at = ',';
	*started = true;
	fwrite_unlocked(at, 1, (size_t)(digits + sizeof(digits) - at), stream);
}

static int64_t group_of(struct signal_data *data, uint32_t labels)
{
	struct labels kept = { 0 };

	for (const enum label *key = signals[data->profile->signal].keys; *key != LABEL_COUNT;
	     key++)
		kept.value[*key] = dict_labels(data->profile->dict, labels)->value[*key];
	return intern_add(&data->groups, &kept, sizeof(kept));
}

static int place_samples(struct signal_data *data)
{
	__cleanup(stacks_reader_free) struct stacks_reader reader = { .stacks = &data->stacks,
								      .profile = data->profile };
	size_t count = 0, placed = 0;

	vec_foreach(slice, &data->profile->slices)
		count += slice->samples.count;
	data->places = calloc(count + 1, sizeof(*data->places));
	if (!data->places)
		return -ENOMEM;
	vec_foreach(slice, &data->profile->slices) {
		vec_foreach(sample, &slice->samples) {
			int64_t path = stacks_read(&reader, sample);
			int64_t group = group_of(data, sample->labels);

			if (path < 0 || group < 0)
				return -ENOMEM;
			data->places[placed++] = (struct place){ (uint32_t)path, (uint32_t)group };
		}
	}
	data->order = stacks_sorted(&data->stacks);
	data->ranks = calloc(stacks_count(&data->stacks) + 1, sizeof(*data->ranks));
	data->sums = calloc(intern_count(&data->groups) + 1, sizeof(*data->sums));
	if (!data->order || !data->ranks || !data->sums)
		return -ENOMEM;
	for (size_t i = 0; i < stacks_count(&data->stacks); i++)
		data->ranks[data->order[i]] = (uint32_t)i;
	return 0;
}

static void write_functions(const struct stacks *stacks, FILE *stream)
{
	bool started = false;

	fputs(",\n\"names\":[", stream);
	for (size_t i = 0; i < intern_count(&stacks->names); i++) {
		fputs(i ? "," : "", stream);
		export_json_string(stream, stacks_name(stacks, i));
	}
	fputs("],\n\"functions\":[", stream);
	for (size_t i = 0; i < intern_count(&stacks->functions); i++) {
		write_number(stacks_function(stacks, i)->name, &started, stream);
		write_number(stacks_function(stacks, i)->dso, &started, stream);
		write_number(stacks_function(stacks, i)->kind, &started, stream);
	}
	fputc(']', stream);
}

static void write_paths(const struct signal_data *data, FILE *stream)
{
	const uint32_t *last = NULL;
	size_t last_depth = 0;
	bool started = false;

	fputs(",\n\"paths\":[", stream);
	for (size_t i = 0; i < stacks_count(&data->stacks); i++) {
		size_t depth, shared = 0;
		const uint32_t *path = stacks_path(&data->stacks, data->order[i], &depth);

		while (shared < depth && shared < last_depth && path[shared] == last[shared])
			shared++;
		write_number(shared, &started, stream);
		write_number(depth - shared, &started, stream);
		for (size_t j = shared; j < depth; j++)
			write_number(path[j], &started, stream);
		last = path;
		last_depth = depth;
	}
	fputc(']', stream);
}

static void write_groups(const struct signal_data *data, FILE *stream)
{
	const enum label *keys = signals[data->profile->signal].keys;

	fputs(",\n\"keys\":[", stream);
	for (const enum label *key = keys; *key != LABEL_COUNT; key++)
		fprintf(stream, "%s\"%s\"", key == keys ? "" : ",", label_name(*key));
	fputs("],\"groups\":[", stream);
	for (size_t i = 0; i < intern_count(&data->groups); i++) {
		const struct labels *labels = intern_data(&data->groups, i);

		fputs(i ? "," : "", stream);
		for (const enum label *key = keys; *key != LABEL_COUNT; key++) {
			fputc(key == keys ? '[' : ',', stream);
			export_json_string(stream,
					   dict_string(data->profile->dict, labels->value[*key]));
		}
		fputc(']', stream);
	}
	fputc(']', stream);
}

static void write_slice(const struct signal_data *data, const struct profile_slice *slice,
			const struct place *places, FILE *stream)
{
	bool started = false;

	fprintf(stream,
		"{\"start\":%" PRId64 ",\"end\":%" PRId64 ",\"observed\":%" PRIu64 ",\"paths\":[",
		slice->start_ns / NS_PER_MS, slice->end_ns / NS_PER_MS, slice->duration_ns);
	for (size_t i = 0; i < slice->samples.count; i++) {
		const struct sample *sample = &slice->samples.items[i];
		struct sample *sum = &data->sums[places[i].group];

		write_number(data->ranks[places[i].path], &started, stream);
		write_number(sample->value, &started, stream);
		sum->count += sample->count;
		sum->value += sample->value;
		sum->max = MAX(sum->max, sample->max);
	}
	fputs("],\"groups\":[", stream);
	started = false;
	for (size_t group = 0; group < intern_count(&data->groups); group++) {
		struct sample *sum = &data->sums[group];

		if (!sum->count && !sum->value)
			continue;
		write_number(group, &started, stream);
		write_number(sum->count, &started, stream);
		write_number(sum->value, &started, stream);
		write_number(sum->max, &started, stream);
		*sum = (struct sample){ 0 };
	}
	fputs("]}", stream);
}

static int write_signal(const struct profile *profile, FILE *stream)
{
	__cleanup(signal_data_free) struct signal_data data = { .profile = profile };
	json_auto_t *notes = export_notes(profile->header);
	size_t placed = 0;

	fprintf(stream, "{\"name\":\"%s\",", signal_name(profile->signal));
	if (place_samples(&data) < 0 || write_value("notes", notes, stream) < 0)
		return -ENOMEM;
	write_functions(&data.stacks, stream);
	write_paths(&data, stream);
	write_groups(&data, stream);
	fputs(",\n\"slices\":[", stream);
	vec_foreach(slice, &profile->slices) {
		fputs(slice == profile->slices.items ? "\n" : ",\n", stream);
		write_slice(&data, slice, data.places + placed, stream);
		placed += slice->samples.count;
	}
	fputs("]}", stream);
	return 0;
}

static json_t *describe(const struct report *report)
{
	const json_t *header = report->profiles[report->first].header;
	int64_t since = time_from_rfc3339(json_text(header, "since"));
	int64_t until = time_from_rfc3339(json_text(header, "until"));
	__autofree char *filter = export_filter(header);
	time_t seconds = until / NS_PER_SEC;
	struct tm local = { 0 };

	localtime_r(&seconds, &local);
	return json_pack("{ss ss ss sI ss ss ss ss si sI sI ss}", "host", json_text(header, "host"),
			 "kernel", json_text(header, "kernel"), "event", json_text(header, "event"),
			 "frequency", (json_int_t)json_i64(header, "frequency"), "scope",
			 json_text(header, "scope"), "filter", filter, "version", PROFD_VERSION,
			 "zone", local.tm_zone ?: "", "offset", (int)local.tm_gmtoff * 1000,
			 "start", (json_int_t)(since / NS_PER_MS), "end",
			 (json_int_t)(until / NS_PER_MS), "first", signal_name(report->first));
}

static int write_data(const struct report *report, FILE *stream)
{
	json_auto_t *about = describe(report);
	int r;

	fputc('{', stream);
	r = write_value("about", about, stream);
	fputs(",\n\"signals\":[", stream);
	for (size_t i = 0; r == 0 && i < SIGNAL_COUNT; i++) {
		fputs(i ? ",\n" : "", stream);
		r = write_signal(&report->profiles[i], stream);
	}
	fputs("],\n", stream);
	if (r == 0)
		r = write_value("latency", report->latency, stream);
	fputc('}', stream);
	return r;
}

int html_write(const struct report *report, FILE *stream)
{
	struct caption title = export_title(&report->profiles[report->first]);
	int r;

	fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
	      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
	      "style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:\">\n"
	      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
	      "<link rel=\"icon\" href=\"data:,\">\n<title>",
	      stream);
	export_markup(stream, title.text, strlen(title.text));
	fprintf(stream, ", %s</title>\n<style>\n%s</style>\n</head>\n<body>\n%s",
		export_window(&report->profiles[report->first]).text, page_style, page_body);
	fputs("<script id=\"data\" type=\"application/json\">", stream);
	r = write_data(report, stream);
	fputs("</script>\n<script>\n", stream);
	for (size_t i = 0; i < ARRAY_SIZE(scripts); i++)
		fputs(scripts[i], stream);
	fputs("</script>\n</body>\n</html>\n", stream);
	return r;
}

/* The output file, captions, notes and quoting, for all export formats. */
#include "cli/export/export.h"

#include <signal.h>

#include "lib/file.h"
#include "lib/inlined.h"
#include "lib/text.h"
#include "lib/timestamp.h"

/* The file that is being written, for the signal handler. */
static const struct output *volatile unfinished;

static void remove_unfinished(int number)
{
	if (unfinished && unfinished->temporary)
		unlink(unfinished->temporary);
	raise(number);
}

static void catch_fatal_signals(void)
{
	static const int fatal[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
	struct sigaction action = { .sa_handler = remove_unfinished, .sa_flags = SA_RESETHAND },
			 old;

	for (size_t i = 0; i < ARRAY_SIZE(fatal); i++)
		if (sigaction(fatal[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
			sigaction(fatal[i], &action, NULL);
	signal(SIGXFSZ, SIG_IGN);
}

int export_to(const char *path, export_fn write, void *data, struct error *error)
{
	__cleanup(output_discard) struct output output = { 0 };
	bool to_file = path && !streq(path, "-");
	FILE *stream;
	int r;

	unfinished = &output;
	catch_fatal_signals();
	r = to_file ? output_open(&output, path) : 0;
	stream = to_file ? output.stream : stdout;
	errno = 0;
	if (r == 0)
		r = write(data, stream);
	if (r == 0 && (fflush(stream) != 0 || ferror(stream)))
		r = errno ? -errno : -EIO;
	if (r == 0 && to_file)
		r = output_commit(&output);
	unfinished = NULL;
	if (r == 0 || error->message[0])
		return r;
	return error_set(error, r == -EINVAL ? -EIO : r, "cannot write %s: %s",
			 to_file ? path : "the output", strerror(-r));
}

struct sentence export_window(const struct profile *profile)
{
	int64_t since = time_from_rfc3339(json_text(profile->header, "since"));
	int64_t until = time_from_rfc3339(json_text(profile->header, "until"));
	struct sentence caption;

	snprintf(caption.text, sizeof(caption.text), "%s to %s", format_time(since).text,
		 format_end_time(since, until).text);
	return caption;
}

const char *export_subject(const struct profile *profile)
{
	return profile->signal->measure && profile->samples.count
		       ? json_text(profile->header, "event")
		       : profile->signal->title;
}

struct sentence export_title(const struct profile *profile)
{
	const char *host = json_text(profile->header, "host");
	__autofree char *clean = text_clean(host, strnlen(host, 100));
	bool named = clean && *clean;
	struct sentence caption;

	snprintf(caption.text, sizeof(caption.text), "%s%s%s", export_subject(profile),
		 named ? " on " : "", named ? clean : "");
	return caption;
}

static json_t *notes_for(enum audience audience, const json_t *header)
{
	__cleanup(page_free) struct page page = { .audience = audience };
	const struct sentence why = page_why_empty(&page, header);
	json_auto_t *notes = json_array();

	if (*why.text && json_push(notes, json_clean_string(why.text)) < 0)
		return NULL;
	page_header_notes(&page, header);
	vec_foreach(note, &page.notes)
		if (json_push(notes, json_sprintf("Note: %s", *note)) < 0)
			return NULL;
	return page.failed ? NULL : TAKE(notes);
}

json_t *export_notes(const json_t *header)
{
	return notes_for(AUDIENCE_FILE, header);
}

int export_print_notes(const json_t *header)
{
	json_auto_t *notes = notes_for(AUDIENCE_SHELL, header);
	const json_t *note;
	size_t i;

	json_array_foreach(notes, i, note)
		fprintf(stderr, "%s\n", json_string_value(note));
	return notes ? 0 : -ENOMEM;
}

const uint32_t *export_stack(const struct dict *dict, uint32_t stack, size_t *ret_depth)
{
	static const uint32_t no_stack[] = { FRAME_UNKNOWN };

	*ret_depth = ARRAY_SIZE(no_stack);
	return stack ? dict_stack(dict, stack, ret_depth) : no_stack;
}

uint64_t *export_limits(const struct dict *dict)
{
	uint64_t *limits = calloc(dict->objects.count, sizeof(*limits));

	for (uint32_t id = 0; limits && id < dict->frames.count; id++) {
		const struct frame *frame = dict_frame(dict, id);

		if (!dict_frame_is_inlined(dict, id))
			limits[frame->object] =
				MAX(limits[frame->object], (frame->offset | 0xfff) + 1);
	}
	return limits;
}

void export_markup(FILE *stream, const char *text, size_t length)
{
	for (size_t i = 0; i < length; i++) {
		if (strchr("<>&\"'", text[i]))
			fprintf(stream, "&#%d;", text[i]);
		else
			putc_unlocked(text[i], stream);
	}
}

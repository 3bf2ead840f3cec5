/*
 * Sends a whole profile in pieces. Each string, object, frame, stack and label set goes once,
 * before the first row that needs it, and is from then on known by its number in order of arrival.
 * Numbers travel as one text for each kind, which costs a small part of what JSON arrays would.
 */
#include "daemon/server/methods/profile_stream.h"

#include "daemon/query/inlining.h"
#include "lib/sequences.h"

#define PIECE_BYTES (256 * KIB)
#define ROWS_AHEAD 4
/* Intervals that lie further apart than this are not in one slice. */
#define GAP_NS NS_PER_SEC

enum list {
	LIST_OBJECTS,
	LIST_RUNTIMES,
	LIST_FRAMES,
	LIST_STACKS,
	LIST_LABELS,
	LIST_SAMPLES,
	LIST_COUNT
};

/* The client's numbers for the dictionary's ids. Those below `next` at the start are the same. */
struct numbering {
	ARRAY(uint32_t) of;
	uint32_t fixed, next;
};

struct sender {
	struct request *request;
	struct query *query;
	int64_t step_ns;

	struct inlining inlining;
	struct sums slice;
	struct sample_totals total;
	int64_t start_ns, end_ns;
	uint64_t duration_ns;

	struct numbering strings, objects, frames, stacks, label_sets;
	uint32_t last_stack;
	json_t *new_strings;
	ARRAY(char) lists[LIST_COUNT];
	size_t bytes;
	bool failed, is_estimate;
};

static void put(struct sender *sender, enum list list, uint64_t number)
{
	char digits[24], *first = digits + sizeof(digits);
	size_t length, used = sender->lists[list].count;

	*--first = ' ';
	do {
		*--first = (char)('0' + number % 10);
	} while (number /= 10);
	length = (size_t)(digits + sizeof(digits) - first);
	if (array_at(sender->query->pool, &sender->lists[list], used + length - 1))
		memcpy(sender->lists[list].items + used, first, length);
	else
		sender->failed = true;
	sender->bytes += length;
}

/* Sets *number. True if it is new, so that the thing must be sent. */
static bool introduce(struct sender *sender, struct numbering *numbering, uint32_t id,
		      uint32_t *number)
{
	uint32_t *known;

	*number = id;
	if (id < numbering->fixed)
		return false;
	known = array_at(sender->query->pool, &numbering->of, id);
	sender->failed |= !known;
	if (!known || *known) {
		*number = known ? *known : 0;
		return false;
	}
	*number = *known = numbering->fixed + numbering->next++;
	return true;
}

static uint32_t send_string(struct sender *sender, uint32_t id)
{
	const char *text = dict_string(sender->query->dict, id);
	uint32_t number;

	if (introduce(sender, &sender->strings, id, &number)) {
		json_push(sender->new_strings, json_string(text));
		sender->bytes += strlen(text);
	}
	return number;
}

static uint32_t send_object(struct sender *sender, uint32_t id)
{
	const struct object *object = dict_object(sender->query->dict, id);
	const uint32_t texts[] = { object->key, object->name, object->path, object->build_id,
				   object->problem };
	uint32_t number;

	if (introduce(sender, &sender->objects, id, &number)) {
		for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
			put(sender, LIST_OBJECTS, send_string(sender, texts[i]));
		put(sender, LIST_OBJECTS, object->kind);
		if (object->runtime) {
			put(sender, LIST_RUNTIMES, number);
			put(sender, LIST_RUNTIMES, send_string(sender, object->runtime));
		}
	}
	return number;
}

static uint32_t send_frame(struct sender *sender, uint32_t id)
{
	const struct frame *frame = dict_frame(sender->query->dict, id);
	uint32_t number;

	if (introduce(sender, &sender->frames, id, &number)) {
		put(sender, LIST_FRAMES, send_object(sender, frame->object));
		put(sender, LIST_FRAMES, send_string(sender, frame->symbol));
		put(sender, LIST_FRAMES, frame->offset);
		put(sender, LIST_FRAMES, frame->start);
	}
	return number;
}

/* How many outer frames two stacks have in common. */
static size_t shared_frames(const uint32_t *a, size_t a_depth, const uint32_t *b, size_t b_depth)
{
	size_t shared = 0;

	while (shared < MIN(a_depth, b_depth) && a[a_depth - 1 - shared] == b[b_depth - 1 - shared])
		shared++;
	return shared;
}

static uint32_t send_stack(struct sender *sender, uint32_t id)
{
	size_t depth, last_depth, shared;
	const uint32_t *frames = dict_stack(sender->query->dict, id, &depth);
	const uint32_t *last = dict_stack(sender->query->dict, sender->last_stack, &last_depth);
	uint32_t number;

	if (!introduce(sender, &sender->stacks, id, &number))
		return number;
	shared = shared_frames(frames, depth, last, last_depth);
	put(sender, LIST_STACKS, shared);
	put(sender, LIST_STACKS, depth - shared);
	for (size_t i = 0; i < depth - shared; i++)
		put(sender, LIST_STACKS, send_frame(sender, frames[i]));
	sender->last_stack = id;
	return number;
}

static uint32_t send_labels(struct sender *sender, uint32_t id)
{
	const struct labels *labels = dict_labels(sender->query->dict, id);
	uint32_t number;

	if (introduce(sender, &sender->label_sets, id, &number))
		for (int label = 0; label < LABEL_COUNT; label++)
			if (sender->slice.labels & LABEL_BIT(label))
				put(sender, LIST_LABELS, send_string(sender, labels->value[label]));
	return number;
}

static int send_piece(struct sender *sender)
{
	static const char *const names[] = { "objects", "runtimes", "frames",
					     "stacks",	"labels",   "samples" };
	json_auto_t *piece =
		OBJECT(NUMBER("start_ns", sender->start_ns), NUMBER("end_ns", sender->end_ns),
		       NUMBER("duration_ns", sender->duration_ns),
		       FIELD("strings", json_copy(sender->new_strings)));
	int r = query_check(sender->query, NULL);

	json_array_clear(sender->new_strings);
	sender->bytes = 0;
	for (size_t i = 0; i < LIST_COUNT; i++) {
		size_t length = sender->lists[i].count;

		json_put(piece, names[i],
			 json_stringn_nocheck(length ? sender->lists[i].items : "",
					      length ? length - 1 : 0));
		sender->lists[i].count = 0;
	}
	if (r < 0 || sender->failed)
		return r < 0 ? r : -ENOMEM;
	return request_stream(sender->request, OBJECT(FIELD("piece", TAKE(piece))));
}

/* The rows by their stacks, from the outermost frame inwards, so that neighbours share the most. */
static struct sequence *sorted_rows(const struct sums *sums)
{
	struct sequence *order = pool_alloc(sums->query->pool, sums->rows.count, sizeof(*order));

	if (!order)
		return NULL;
	for (uint32_t i = 0; i < sums->rows.count; i++) {
		size_t depth;
		const uint32_t *frames =
			dict_stack(sums->query->dict, sums->rows.items[i].stack, &depth);

		order[i] = (struct sequence){ frames, (uint32_t)depth, .id = i };
	}
	sequences_sort(order, sums->rows.count, (struct sequence_order){ .from_end = true });
	return order;
}

static int send_slice(struct sender *sender)
{
	struct sums *slice = &sender->slice;
	int r = inlining_apply(&sender->inlining, slice);
	struct sequence *order = r < 0 ? NULL : sorted_rows(slice);

	if (!order)
		return r < 0 ? r : -ENOMEM;
	for (size_t i = 0; i < slice->rows.count && r >= 0; i++) {
		const struct sample *row = &slice->rows.items[order[i].id];
		const struct sequence *ahead = &order[MIN(i + ROWS_AHEAD, slice->rows.count - 1)];

		/* In this order, neither rows nor stacks are near each other in memory. */
		__builtin_prefetch(&slice->rows.items[ahead->id]);
		__builtin_prefetch(ahead->numbers);
		__builtin_prefetch(ahead->numbers + ahead->length);
		put(sender, LIST_SAMPLES, send_labels(sender, row->labels));
		put(sender, LIST_SAMPLES, send_stack(sender, row->stack));
		put(sender, LIST_SAMPLES, row->count);
		put(sender, LIST_SAMPLES, row->value);
		put(sender, LIST_SAMPLES, row->max);
		sender->total.count += row->count;
		sender->total.value += row->value;
		if (sender->bytes >= PIECE_BYTES)
			r = send_piece(sender);
	}
	if (r >= 0)
		r = send_piece(sender);
	pool_release(sender->query->pool, order);
	sums_clear(slice);
	sender->end_ns = 0;
	sender->duration_ns = 0;
	return r;
}

static bool starts_slice(const struct sender *sender, const struct interval *interval)
{
	int64_t middle = interval->start_ns + (interval->end_ns - interval->start_ns) / 2;

	return sender->step_ns && (middle - sender->start_ns > sender->step_ns ||
				   interval->start_ns - sender->end_ns > GAP_NS);
}

static int add_interval(void *data, const struct interval *interval)
{
	struct sender *sender = data;
	int r = sender->end_ns && starts_slice(sender, interval) ? send_slice(sender) : 0;

	if (r < 0)
		return r;
	if (!sender->end_ns)
		sender->start_ns = interval->start_ns;
	sender->end_ns = interval->end_ns;
	sender->duration_ns += interval->duration_ns;
	return sums_add(&sender->slice, interval);
}

/* Inlined frames take a second scan, for which only a preview that is the whole profile waits. */
static int scan_preview(struct sender *sender, enum detail detail, bool inlined,
			struct error *error)
{
	const struct query_seen *seen = &sender->query->seen;
	struct inlining inlining = { sender->query, .keep_offsets = detail == DETAIL_OFFSETS };
	struct sums *sums = &sender->slice;
	int r = sums_scan(sums, detail, error);

	if (r < 0)
		return r;
	sender->is_estimate = sums_thin(sums, sums->estimate->rows) || sums->estimate->thinned ||
			      seen->stacks_folded || seen->leaves_folded;
	if (sender->is_estimate || !inlined)
		return 0;
	r = inlining_list_sources(&inlining, sums);
	return r < 0 ? r : inlining_rescan(&inlining, sums, error);
}

static int scan_window(struct sender *sender, struct scan *scan, bool inlined, struct error *error)
{
	struct query *query = sender->query;
	int r = 0;

	/* One slice needs no scan beforehand. */
	if (sender->slice.estimate || (inlined && !sender->step_ns)) {
		r = sender->slice.estimate ? scan_preview(sender, scan->detail, inlined, error)
					   : sums_scan_inlined(&sender->slice, scan->detail, error);
		sender->start_ns = query->seen.since_ns;
		sender->end_ns = query->seen.until_ns;
		sender->duration_ns = query->seen.observed_ns;
		return r;
	}
	if (inlined)
		r = inlining_prepare(&sender->inlining, query, scan, error);
	if (r >= 0)
		r = query_scan(query, scan, error);
	query->seen.offsets_gone &= !sender->inlining.any || sender->inlining.keep_offsets;
	return r;
}

int method_profile(struct request *request, struct query *query, json_t *reply, struct error *error)
{
	const json_t *parameters = request->parameters;
	int64_t preview = CLAMP(json_i64(parameters, "preview"), 0, INT32_MAX);
	struct estimate estimate = { .rows = (uint32_t)preview };
	json_auto_t *new_strings = json_array();
	struct sender sender = {
		.request = request,
		.query = query,
		.slice = { .query = query,
			   .signal = query->signal,
			   .estimate = preview ? &estimate : NULL,
			   .no_kernel_total = true },
		.step_ns = MAX(json_i64(parameters, "step_ns"), 0),
		.strings.fixed = 1,
		.objects.fixed = 1,
		.frames.fixed = FRAME_OTHER + 1,
		.stacks.fixed = 1,
		.label_sets.fixed = 1,
		.new_strings = new_strings,
	};
	struct scan scan = {
		.parts = PART_SAMPLES(query->signal),
		.detail = json_flag(parameters, "offsets") ? DETAIL_OFFSETS : DETAIL_FUNCTIONS,
		.step_ns = sender.step_ns,
		.each = add_interval,
		.data = &sender,
	};
	int r = read_keys(parameters, "labels", ALL_LABELS, &scan.labels, error);

	if (!request->more)
		return error_set(error, -EINVAL,
				 "a profile comes in several replies; set \"more\"");
	if (preview && sender.step_ns)
		return error_set(error, -EINVAL, "a preview has one slice; leave out step_ns");
	sender.slice.labels = scan.labels;
	if (json_flag(parameters, "whole_intervals"))
		query->history->cuts = CUTS_NONE;
	if (r >= 0)
		r = scan_window(&sender, &scan, json_flag(parameters, "inlined"), error);
	if (r >= 0 && preview)
		json_put(reply, "estimate", json_boolean(sender.is_estimate));
	if (r >= 0 && sender.end_ns)
		r = send_slice(&sender);
	put_totals(reply, query, &sender.total);
	return r;
}

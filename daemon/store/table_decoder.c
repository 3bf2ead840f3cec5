#include "daemon/store/table_decoder.h"

#include "daemon/store/version1.h"

/* It is added to the dictionary only when a column that is wanted has it. */
struct stored_string {
	const char *text;
	uint32_t length, id;
};

void table_decoder_free(struct table_decoder *decoder)
{
	vec_free(&decoder->leaves.list);
	vec_free(&decoder->leaf_frames.list);
	vec_free(&decoder->strings);
	vec_free(&decoder->runs);
}

int decoder_charge(const struct table_decoder *decoder, uint64_t bytes)
{
	return decoder->cursor.failed ? -EBADMSG : blob_charge(decoder->unpacker->codec, bytes);
}

int frames_unpack(struct cursor *from, struct stored_frames *ret)
{
	struct cursor cursor = *from; /* A copy can stay in registers. */
	size_t count = cursor_get_count(&cursor, 3);
	struct stored_frame last = { 0 }, *list;

	ret->list.count = 0;
	if (vec_reserve(&ret->list, count) < 0)
		return -ENOMEM;
	list = ret->list.items;
	for (size_t i = 0; i < count; i++) {
		last.object = (last.object + cursor_get_signed(&cursor)) & MAX_OBJECT_ID;
		list[i] = last;
	}
	last.object = 0;
	for (size_t i = 0; i < count; i++) {
		last.function = (uint32_t)cursor_get_signed(&cursor) +
				(list[i].object == last.object ? last.function : 0);
		last.object = list[i].object;
		list[i].function = last.function;
	}
	last = (struct stored_frame){ 0 };
	for (size_t i = 0; i < count; i++) {
		uint64_t offset = cursor_get(&cursor);

		if (list[i].object == last.object && list[i].function == last.function)
			offset = last.offset + zigzag_decode(offset);
		last = list[i];
		last.offset = list[i].offset = offset;
	}
	ret->list.count = count;
	*from = cursor;
	return cursor.failed ? -EBADMSG : 0;
}

int64_t decoder_frame(const struct table_decoder *decoder, struct stored_frame frame)
{
	const struct unpacker *unpacker = decoder->unpacker;

	if (!frame.object)
		return frame.offset <= FRAME_OTHER && !frame.function ? (int64_t)frame.offset
								      : -EBADMSG;
	if (frame.function && unpacker->detail != DETAIL_OFFSETS)
		frame.offset = 0;
	return unpacker->frame_of(unpacker->data, &frame);
}

int decoder_frames(const struct table_decoder *decoder, const struct stored_frames *stored,
		   struct ids *ret)
{
	int r = decoder_charge(decoder, stored->list.count * 2 * DICT_ENTRY_COST);

	if (r == 0)
		r = vec_reserve(&ret->list, stored->list.count);
	for (size_t i = 0; r == 0 && i < stored->list.count; i++) {
		int64_t frame = decoder_frame(decoder, stored->list.items[i]);

		if (frame < 0)
			return (int)frame;
		ret->list.items[ret->list.count++] = (uint32_t)frame;
	}
	return r;
}

uint32_t decoder_leaf_stack(const struct table_decoder *decoder, uint32_t leaf, uint32_t managed)
{
	struct ids *known = decoder->unpacker->leaf_stacks;
	struct dict *dict = decoder->table->dict;

	if (managed)
		return dict_add_stack(dict, (const uint32_t[]){ leaf, managed }, 2);
	while (known->list.count <= leaf)
		if (vec_push(&known->list, 0) < 0) {
			dict->failed = true;
			return 0;
		}
	if (!known->list.items[leaf])
		known->list.items[leaf] = dict_add_stack(dict, &leaf, 1);
	return known->list.items[leaf];
}

/* NULL for the empty string. */
static inline struct stored_string *get_stored_string(struct table_decoder *decoder)
{
	uint64_t number = cursor_get(&decoder->cursor);
	const char *text;
	size_t length;

	if (number >= decoder->strings.count + 2)
		number = cursor_fail(&decoder->cursor);
	if (number != 1)
		return number ? &decoder->strings.items[number - 2] : NULL;
	text = cursor_get_text(&decoder->cursor, &length);
	if (vec_push(&decoder->strings, (struct stored_string){ text, (uint32_t)length, 0 }) == 0)
		return &decoder->strings.items[decoder->strings.count - 1];
	decoder->table->dict->failed = true;
	cursor_fail(&decoder->cursor);
	return NULL;
}

uint32_t decoder_get_string(struct table_decoder *decoder)
{
	struct stored_string *string = get_stored_string(decoder);

	if (string && !string->id)
		string->id = dict_add_field(decoder->table->dict, string->text, string->length);
	return string ? string->id : 0;
}

static void get_label_columns(struct table_decoder *decoder, label_mask wanted, struct labels *sets,
			      size_t count)
{
	struct bitset used = cursor_get_bitset(&decoder->cursor);
	const struct store_format *format = decoder->format;

	/* The lock tells which callers have an address to hide. */
	if (format->id == FORMAT_VERSION_1)
		wanted |= LABEL_BIT(LABEL_LOCK);
	for (int at = 0; !decoder->cursor.failed && (at = bitset_next(used, at)) >= 0; at++) {
		int label = (size_t)at < format->labels.count ? format->labels.items[at]
							      : (int)cursor_fail(&decoder->cursor);

		for (size_t run = 0; run < count; run++) {
			if (label >= 0 && (wanted & LABEL_BIT(label)))
				sets[run].value[label] = decoder_get_string(decoder);
			else
				get_stored_string(decoder);
		}
	}
	for (size_t run = 0; format->id == FORMAT_VERSION_1 && run < count; run++)
		version1_hide_label_addresses(decoder->table->dict, &sets[run]);
}

/* A set that the scan refuses does not stay in the dictionary. */
static uint32_t add_labels(const struct table_decoder *decoder, const struct labels *set)
{
	const struct summing *summing = &decoder->unpacker->summing;
	struct dict *dict = decoder->table->dict;
	size_t known = intern_count(&dict->label_sets);
	uint32_t labels = dict_add_labels(dict, set);

	if (decoder->thinning != THIN_UNWANTED || summing->wanted(summing->data, labels))
		return labels;
	intern_truncate(&dict->label_sets, known);
	return LABELS_UNWANTED;
}

int decoder_get_runs(struct table_decoder *decoder, label_mask wanted)
{
	size_t count = cursor_get_below(&decoder->cursor, decoder->count + 1), rows = 0;
	int r = decoder_charge(decoder, count * (2 * sizeof(struct labels) + DICT_ENTRY_COST));
	__autofree struct labels *sets = r < 0 ? NULL : calloc(count + 1, sizeof(*sets));

	if (!sets || vec_reserve(&decoder->runs, count) < 0)
		return r < 0 ? r : -ENOMEM;
	for (size_t run = 0; run < count; run++) {
		size_t length = cursor_get_below(&decoder->cursor, decoder->count - rows + 1);

		if (!length)
			return -EBADMSG;
		decoder->runs.items[run].length = (uint32_t)length;
		rows += length;
	}
	if (rows != decoder->count)
		return -EBADMSG;
	get_label_columns(decoder, wanted, sets, count);
	for (size_t run = 0; run < count; run++)
		decoder->runs.items[run].labels = add_labels(decoder, &sets[run]);
	decoder->runs.count = count;
	return 0;
}

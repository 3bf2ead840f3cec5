/* What the readers of a table's blobs share: their state, lists of frames, strings and labels. */
#pragma once

#include "daemon/store/format.h"
#include "daemon/store/pack.h"

/* About what the dictionary spends on an entry, beside its bytes. */
#define DICT_ENTRY_COST 48

struct ids {
	VEC(uint32_t) list;
};

struct unpacker {
	struct blob_codec *codec; /* Is charged for what is unpacked. */
	enum detail detail;	  /* With DETAIL_LEAF there need be no deep half. */
	/* The frame's id in the table's dictionary, or a negative errno. */
	int64_t (*frame_of)(void *data, const struct stored_frame *frame);
	void *data;
	struct ids *leaf_stacks; /* For DETAIL_LEAF: by frame, the stack of it alone, or 0. */
	struct summing summing;
	size_t thinned_rows; /* For an estimate: about how many a table keeps. Not 0. */
};

#define LABELS_UNWANTED UINT32_MAX

/* Rows that follow each other and have the same labels. */
struct label_run {
	uint32_t length, labels; /* LABELS_UNWANTED if the rows are to be left out. */
};

/* Which samples are emptied, so that they need no stack, and then removed. */
enum thinning {
	THIN_NONE,
	THIN_UNWANTED, /* Those whose labels the scan refuses. */
	THIN_LIGHT,    /* Most light ones, for an estimate. */
};

struct table_decoder {
	struct table *table;
	const struct unpacker *unpacker;
	const struct store_format *format;
	const struct stored_table *stored;
	size_t first, count; /* The rows that are being filled. */
	uint64_t flags;
	enum thinning thinning;
	struct cursor cursor;
	struct stored_frames leaves;
	struct ids leaf_frames;
	VEC(struct stored_string) strings;
	VEC(struct label_run) runs;
};

void table_decoder_free(struct table_decoder *decoder);

static inline void *decoder_row(const struct table_decoder *decoder, size_t index)
{
	return table_row(decoder->table, decoder->first + index);
}

static inline uint32_t *decoder_stack(const struct table_decoder *decoder, size_t index)
{
	return table_stack(decoder->table, decoder->first + index);
}

/* As blob_charge(), but -EBADMSG if the cursor has failed. */
int decoder_charge(const struct table_decoder *decoder, uint64_t bytes);
/* Reads the list of frames with which either half begins, in place of what `ret` holds. */
int frames_unpack(struct cursor *from, struct stored_frames *ret);
/* A frame's id in the dictionary, or a negative errno. */
int64_t decoder_frame(const struct table_decoder *decoder, struct stored_frame frame);
/* Appends the id of each frame. */
int decoder_frames(const struct table_decoder *decoder, const struct stored_frames *stored,
		   struct ids *ret);
/* For DETAIL_LEAF: the stack of a leaf, and of its managed caller unless that is 0. */
uint32_t decoder_leaf_stack(const struct table_decoder *decoder, uint32_t leaf, uint32_t managed);
uint32_t decoder_get_string(struct table_decoder *decoder);
/* Reads the column of labels into `runs`, and leaves out the labels that are not `wanted`. */
int decoder_get_runs(struct table_decoder *decoder, label_mask wanted);

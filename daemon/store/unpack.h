/* Reads what pack.c wrote, in the format of any build, and trusts none of it. */
#pragma once

#include "daemon/store/format.h"
#include "daemon/store/pack.h"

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
};

/*
 * Appends the rows of two expanded halves to the table, which the format must have. -EBADMSG if
 * they make no sense. On any failure the table has the rows that it had.
 */
int table_unpack(struct table *table, const struct unpacker *unpacker,
		 const struct store_format *format, const struct bytes halves[static HALF_COUNT]);

/* Reads the list of frames with which either half begins, in place of what `ret` holds. */
int frames_unpack(struct cursor *cursor, struct stored_frames *ret);

/* Frames taken object by object. */
#pragma once

#include "daemon/symbols/helper/client.h"
#include "daemon/symbols/parse/records.h"
#include "daemon/symbols/problem.h"

/* Some frames of one object, in order of offset. */
struct object_frames {
	struct dict *dict;
	uint32_t object;
	const uint32_t *ids;
	size_t count;
};

struct frame_groups {
	struct dict *dict;
	uint32_t *ids;
	size_t count, next;
};

/* With no `ids`, the first `count` frames of the dictionary. */
int frame_groups_make(struct frame_groups *groups, struct dict *dict, const uint32_t *ids,
		      size_t count);
/* The caller may move the frames that it is given to other objects. */
bool frame_groups_next(struct frame_groups *groups, struct object_frames *ret);
void frame_groups_free(struct frame_groups *groups);

/* Makes a call with a question for each frame. Each answer's `index` is that of one of them. */
int frames_ask(const struct object_frames *frames, struct helper *helper, struct helper_call *call,
	       struct records *ret_answers);

#include "daemon/symbols/frames.h"

#include <sys/mman.h>

/* A parser may say this much for each question, so that a hostile one cannot swell the daemon. */
#define ANSWER_BYTES (8 * KIB)

static int by_object_then_offset(const void *left, const void *right, void *dict)
{
	const struct frame *a = dict_frame(dict, *(const uint32_t *)left);
	const struct frame *b = dict_frame(dict, *(const uint32_t *)right);

	return a->object != b->object ? COMPARE(a->object, b->object)
				      : COMPARE(a->offset, b->offset);
}

int frame_groups_make(struct frame_groups *groups, struct dict *dict, const uint32_t *ids,
		      size_t count)
{
	*groups = (struct frame_groups){ dict, calloc(count + 1, sizeof(*ids)), .count = count };
	if (!groups->ids)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		groups->ids[i] = ids ? ids[i] : i;
	qsort_r(groups->ids, count, sizeof(*ids), by_object_then_offset, dict);
	return 0;
}

bool frame_groups_next(struct frame_groups *groups, struct object_frames *ret)
{
	const uint32_t *first = groups->ids + groups->next;

	if (groups->next == groups->count)
		return false;
	*ret = (struct object_frames){ groups->dict, dict_frame(groups->dict, *first)->object,
				       .ids = first };
	while (groups->next < groups->count &&
	       dict_frame(groups->dict, groups->ids[groups->next])->object == ret->object) {
		groups->next++;
		ret->count++;
	}
	return true;
}

void frame_groups_free(struct frame_groups *groups)
{
	free(groups->ids);
}

int frames_ask(const struct object_frames *frames, struct helper *helper, struct helper_call *call,
	       struct records *ret_answers)
{
	__autoclose int questions_fd = memfd_create("questions", MFD_CLOEXEC);
	__autoclose int answers_fd = memfd_create("answers", MFD_CLOEXEC);
	__cleanup(bytes_free) struct bytes questions = { 0 };
	const struct dict *dict = frames->dict;
	bool kernel = dict_object(dict, frames->object)->kind == OBJECT_KERNEL;
	int r;

	for (uint32_t i = 0; i < frames->count; i++) {
		const struct frame *frame = dict_frame(dict, frames->ids[i]);

		record_put(
			&questions,
			&(struct record){ i, 0, frame->offset, frame->start,
					  .name = dict_string(dict, kernel ? frame->symbol : 0) });
	}
	call->fds[0] = questions_fd;
	call->fds[1] = answers_fd;
	r = questions_fd < 0 || answers_fd < 0 ? -errno : records_write(&questions, questions_fd);
	if (r == 0)
		r = helper_call(helper, call);
	if (r == 0)
		r = records_read(answers_fd,
				 MIN((frames->count + 8) * ANSWER_BYTES, RECORDS_MAX_BYTES),
				 ret_answers);
	vec_foreach(answer, &ret_answers->list)
		if (answer->index >= frames->count)
			r = HELPER_CRASHED;
	if (r < 0)
		records_free(ret_answers);
	return r;
}

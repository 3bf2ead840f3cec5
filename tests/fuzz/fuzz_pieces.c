/* Any lists of numbers, one on each line, give a profile whose ids all exist, or are refused. */
#include <assert.h>

#include "cli/client/profile.c" /* NOLINT(bugprone-suspicious-include): the decoder is static. */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const lists[] = { "objects", "frames", "stacks", "labels", "samples" };
	__autofree char *text = strndup((const char *)data, size);
	__cleanup(profile_free) struct profile profile = { .dict = dict_new() };
	__cleanup(receiver_free) struct receiver receiver =
		receiver_for(&profile, LABEL_BIT(LABEL_COMM));
	json_auto_t *reply = json_pack("{s{s[ss]}}", "piece", "strings", "app", "main");
	struct error error = { 0 };
	char *rest = text;

	for (size_t i = 0; i < ARRAY_SIZE(lists) && rest; i++)
		json_put(json_object_get(reply, "piece"), lists[i],
			 json_string(strsep(&rest, "\n")));
	if (receiver_take(&receiver, reply, &error) < 0) {
		assert(error.message[0]);
		return 0;
	}
	vec_foreach(sample, &profile.samples) {
		size_t depth;
		const uint32_t *frames = dict_stack(profile.dict, sample->stack, &depth);

		assert(sample->labels < intern_count(&profile.dict->label_sets));
		for (size_t i = 0; i < depth; i++)
			dict_frame_name(profile.dict, frames[i]);
	}
	return 0;
}

/* Fetches a whole profile. */
#include "cli/client/profile.h"

#include "cli/client/client.h"
#include "cli/client/receiver.h"

static json_t *request_json(const struct profile_request *request)
{
	json_auto_t *labels = json_array();

	for (int label = 0; label < LABEL_COUNT; label++)
		if ((request->labels & LABEL_BIT(label)) &&
		    json_push(labels, json_string(label_name(label))) < 0)
			return NULL;
	return json_pack("{sO* sO sb sI}", "query", request->query, "labels", labels, "offsets",
			 request->offsets, "step_ns", (json_int_t)request->step_ns);
}

int profile_fetch(struct client *client, const struct profile_request *request, struct profile *ret,
		  struct error *error)
{
	__cleanup(profile_free) struct profile profile = { .dict = dict_new() };
	__cleanup(receiver_free) struct receiver receiver = { 0 };
	json_auto_t *parameters = request_json(request);
	int r;

	if (!profile.dict || !parameters)
		return -ENOMEM;
	receiver = receiver_for(&profile, request->labels);
	r = client_stream(client, "io.profd.profile.Profile", parameters, receiver_take, &receiver,
			  &profile.header, error);
	if (r < 0)
		return r;
	profile.signal = MAX(signal_from_name(json_text(profile.header, "signal")), 0);
	profile.frequency = (uint32_t)json_u64(profile.header, "frequency");
	*ret = profile;
	profile = (struct profile){ 0 };
	return 0;
}

void profile_free(struct profile *profile)
{
	vec_foreach(slice, &profile->slices)
		vec_free(&slice->samples);
	vec_free(&profile->slices);
	json_decref(TAKE(profile->header));
	dict_free(TAKE(profile->dict));
}

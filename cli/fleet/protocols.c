#include "cli/fleet/protocols.h"

#include <inttypes.h>

#include "cli/export/export.h"
#include "cli/export/otlp.h"
#include "cli/export/protobuf.h"

/* Field numbers of google.rpc.Status and of ExportProfilesServiceResponse. */
enum {
	STATUS_MESSAGE = 2,
	RESPONSE_PARTIAL_SUCCESS = 1,
	PARTIAL_SUCCESS_REJECTED = 1,
	PARTIAL_SUCCESS_MESSAGE,
};

static void put_encoded(FILE *stream, const char *text)
{
	for (; *text; text++)
		fprintf(stream, strchr(KEY_CHARACTERS "-", *text) ? "%c" : "%%%02X",
			(uint8_t)*text);
}

/* The server's syntax has no escapes, so what would end a value is replaced. */
static void put_label(FILE *stream, const char *separator, const char *key, size_t key_length,
		      const char *value)
{
	put_encoded(stream, separator);
	fprintf(stream, "%.*s%%3D", (int)key_length, key);
	for (; *value; value++)
		put_encoded(stream, strchr(",{}=", *value) ? "_" : (char[]){ *value, 0 });
}

static int write_ingest_query(const struct tags *tags, const struct profile *profile, FILE *stream)
{
	const struct profile_slice *slice = &profile->slices.items[0];
	const struct origin origin = origin_of(profile, profile->samples.items);
	__autofree char *own_service = origin_service(origin);
	json_t *label;
	size_t i;

	if (!own_service)
		return -ENOMEM;
	fputs("?name=", stream);
	for (const char *at = tags->service ?: own_service; *at; at++)
		put_encoded(stream, strchr(SERVICE_CHARACTERS, *at) ? (char[]){ *at, 0 } : "_");
	put_label(stream, "{", "host", 4, json_text(profile->header, "host"));
	if (*origin.unit)
		put_label(stream, ",", "unit", 4, origin.unit);
	if (*origin.container)
		put_label(stream, ",", "container", 9, origin.container);
	json_array_foreach(tags->labels, i, label) {
		const char *text = json_string_value(label);

		put_label(stream, ",", text, strcspn(text, "="), text + strcspn(text, "=") + 1);
	}
	fprintf(stream, "%%7D&from=%" PRId64 "&until=%" PRId64 "&format=pprof&spyName=profd",
		slice->start_ns / NS_PER_SEC, (slice->end_ns + NS_PER_SEC - 1) / NS_PER_SEC);
	return 0;
}

static int write_ingest_body(const struct tags *tags, struct profile *profile, FILE *stream)
{
	return pprof_write(profile, stream);
}

static bool read_ingest_reply(struct http_reply *reply)
{
	json_auto_t *json = json_loads(reply->body, 0, NULL);

	if (*json_text(json, "message"))
		snprintf(reply->body, sizeof(reply->body), "%s", json_text(json, "message"));
	return false;
}

const struct protocol pyroscope_protocol = {
	.name = "pyroscope",
	.path = "/ingest",
	.headers = { "Content-Type: application/octet-stream" },
	.advice = "check that the URL is a Pyroscope server's",
	.write_query = write_ingest_query,
	.write_body = write_ingest_body,
	.read_reply = read_ingest_reply,
};

static int write_otlp_body(const struct tags *tags, struct profile *profile, FILE *stream)
{
	__cleanup(bytes_free) struct bytes request = { 0 };
	int r = otlp_encode(profile, tags->service, tags->labels, &request);

	return r < 0 ? r : protobuf_write_gzip(&request, stream);
}

/* The Collector answers with a protocol buffer, as OTLP demands, and Pyroscope with text. */
static bool read_otlp_reply(struct http_reply *reply)
{
	struct protobuf_field body = { .bytes = (const uint8_t *)reply->body, .size = reply->size };
	struct protobuf_field partial = protobuf_find(body, RESPONSE_PARTIAL_SUCCESS);
	bool succeeded = reply->status < 300;
	struct protobuf_field message = succeeded ? protobuf_find(partial, PARTIAL_SUCCESS_MESSAGE)
						  : protobuf_find(body, STATUS_MESSAGE);
	bool rejected = succeeded && protobuf_find(partial, PARTIAL_SUCCESS_REJECTED).number;

	if (!reply->is_protobuf)
		return false;
	if (message.size)
		memmove(reply->body, message.bytes, message.size);
	reply->body[message.size] = '\0';
	return rejected;
}

const struct protocol otlp_protocol = {
	.name = "otlp",
	.path = "/v1development/profiles",
	.headers = { "Content-Type: application/x-protobuf", "Content-Encoding: gzip" },
	.advice = "check that the URL takes OTLP profiles over HTTP; a Collector needs "
		  "--feature-gates=service.profilesSupport and a pipeline for profiles",
	.write_body = write_otlp_body,
	.read_reply = read_otlp_reply,
};

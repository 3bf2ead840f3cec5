#include "cli/fleet/pyroscope.h"

#include <ctype.h>
#include <endian.h>
#include <inttypes.h>

#include "cli/export/export.h"
#include "lib/file.h"
#include "lib/text.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define KEY_CHARACTERS ALPHANUMERIC "_."
#define SERVICE_CHARACTERS KEY_CHARACTERS "-/"
#define MAX_SAMPLES 16000 /* The server's default limit. */
#define MIN_SAMPLES 16
/* By default the server's rate limit never admits more than 2 MB at once, unpacked, with labels. */
#define BURST_BYTES 1990000
#define TRIES_AT_FULL_SIZE 3
#define NO_UNIT_SERVICE "system"

/* Read for each request, so that a token can be replaced while a push runs. */
static int read_token(const char *path, char **ret, struct error *error)
{
	__autofree char *text = NULL;
	int r = file_read(path, 16 * KIB, &text, NULL);
	const char *start;
	size_t length;

	if (r < 0)
		return error_set(error, -EIO, "cannot read the token in %s: %s", path,
				 strerror(-r));
	start = skip_prefix(text, "\xef\xbb\xbf") ?: text;
	start += strspn(start, " \t\r\n");
	length = strlen(start);
	while (length && isspace((uint8_t)start[length - 1]))
		length--;
	if (!length || !text_is_clean(start, length))
		return error_set(error, -EIO, "%s must hold the token alone, on one line", path);
	*ret = strndup(start, length);
	return *ret ? 0 : -ENOMEM;
}

int pyroscope_check(const struct pyroscope *server, struct error *error)
{
	const char *host =
		skip_prefix(server->url, "https://") ?: skip_prefix(server->url, "http://");
	__autofree char *token = NULL;
	json_t *label;
	size_t i;

	if (!host || !*host || strpbrk(host, "?# "))
		return error_set(error, -EINVAL,
				 "the URL must look like http://HOST:4040 or https://HOST");
	if (memchr(host, '@', strcspn(host, "/")))
		return error_set(
			error, -EINVAL,
			"every user can see a password in a URL; use --basic-user and --token-file");
	if (server->service && server->service[strspn(server->service, SERVICE_CHARACTERS)])
		return error_set(error, -EINVAL,
				 "--service takes only letters, digits and _ . - /");
	if (server->tenant && !text_is_clean(server->tenant, strlen(server->tenant)))
		return error_set(error, -EINVAL, "--tenant takes one line of text");
	if (server->user && !server->token_file)
		return error_set(error, -EINVAL, "--basic-user needs its password in --token-file");
	json_array_foreach(server->labels, i, label) {
		const char *text = json_string_value(label);
		size_t key = strspn(text, KEY_CHARACTERS);

		if (!key || text[key] != '=' || !text[key + 1])
			return error_set(
				error, -EINVAL,
				"--label takes KEY=VALUE, with letters, digits, _ and . in the key");
		/* The server would refuse every profile, and a follower would skip them all. */
		if (isdigit((uint8_t)*text) || skip_prefix(text, "__"))
			return error_set(error, -EINVAL,
					 "a key of --label may not start with a digit or __");
	}
	return server->token_file ? read_token(server->token_file, &token, error) : 0;
}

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

static void put_service(FILE *stream, const char *name)
{
	size_t length = strlen(name) - (has_suffix(name, ".service") ? strlen(".service") : 0);

	for (size_t i = 0; i < length; i++)
		put_encoded(stream,
			    strchr(SERVICE_CHARACTERS, name[i]) ? (char[]){ name[i], 0 } : "_");
	if (!length)
		fputs(NO_UNIT_SERVICE, stream);
}

static char *make_url(const struct pyroscope *server, const struct profile *profile,
		      const struct origin *origin)
{
	const struct profile_slice *slice = &profile->slices.items[0];
	size_t length = strlen(server->url), size, i;
	char *url = NULL;
	FILE *stream = open_memstream(&url, &size);
	json_t *label;

	if (!stream)
		return NULL;
	while (server->url[length - 1] == '/')
		length--;
	if (length > 7 && memcmp(server->url + length - 7, "/ingest", 7) == 0)
		length -= 7;
	fprintf(stream, "%.*s/ingest?name=", (int)length, server->url);
	put_service(stream, server->service
				    ?: *origin->container ? origin->container
							  : origin->unit);
	put_label(stream, "{", "host", 4, json_text(profile->header, "host"));
	if (*origin->unit)
		put_label(stream, ",", "unit", 4, origin->unit);
	if (*origin->container)
		put_label(stream, ",", "container", 9, origin->container);
	json_array_foreach(server->labels, i, label) {
		const char *text = json_string_value(label);

		put_label(stream, ",", text, strcspn(text, "="), text + strcspn(text, "=") + 1);
	}
	fprintf(stream, "%%7D&from=%" PRId64 "&until=%" PRId64 "&format=pprof&spyName=profd",
		slice->start_ns / NS_PER_SEC, (slice->end_ns + NS_PER_SEC - 1) / NS_PER_SEC);
	if (fclose(stream) != 0)
		free(TAKE(url));
	return url;
}

/* Merges the smallest stacks into one, [other], so that `most` are left and the total stays right.
 */
static void fold_smallest(struct profile *profile, size_t most)
{
	static const uint32_t other = FRAME_OTHER;
	struct sample *samples = profile->samples.items;

	if (profile->samples.count <= most)
		return;
	profile_sort_by_value(profile);
	for (; profile->samples.count > most; profile->samples.count--) {
		samples[most - 1].count += samples[profile->samples.count - 1].count;
		samples[most - 1].value += samples[profile->samples.count - 1].value;
	}
	samples[most - 1].labels = 0;
	samples[most - 1].stack = dict_add_stack(profile->dict, &other, 1);
}

static bool is_rate_limit(const struct http_reply *reply)
{
	/* 422 is the server's catch-all, so a rate limit can hide in it. */
	return reply->status == 429 || (reply->status >= 400 && strstr(reply->body, "rate limit"));
}

/* Returns 1 if the server's answer means that the profile is too large, or else 0 or an error. */
static int post(const struct pyroscope *server, struct http_request *request,
		struct profile *profile, struct http_reply *reply, struct error *error)
{
	__autofree char *body = NULL;
	FILE *stream = open_memstream(&body, &request->size);
	int r = stream ? pprof_write(profile, stream) : -ENOMEM;
	uint32_t unpacked;

	if (stream && fclose(stream) != 0)
		r = -ENOMEM;
	request->body = body;
	if (r == 0)
		r = http_post(server->http, request, reply, error);
	if (r < 0)
		return r;
	/* gzip ends with the unpacked size. */
	memcpy(&unpacked, body + request->size - sizeof(unpacked), sizeof(unpacked));
	if (is_rate_limit(reply))
		return le32toh(unpacked) > BURST_BYTES;
	return reply->status == 413 || ((reply->status == 400 || reply->status == 422) &&
					strstr(reply->body, "max_profile_s"));
}

static int judge(const struct http_reply *reply, struct error *error)
{
	json_auto_t *json = json_loads(reply->body, 0, NULL);
	const char *message =
		*json_text(json, "message") ? json_text(json, "message") : reply->body;
	long status = reply->status;

	if (status >= 200 && status < 300)
		return VERDICT_ACCEPTED;
	error_format(error, "the server answered %ld%s%.*s", status, *message ? ": " : "",
		     (int)MIN(strcspn(message, "\r\n"), 300), message);
	if (status == 401 || status == 403)
		return error_set(
			error, -EACCES,
			"%s; it refuses these credentials, so check --token-file, --basic-user and --tenant",
			error->message);
	if (status == 408 || status >= 500 || is_rate_limit(reply))
		return VERDICT_LATER;
	if (status != 400 && status != 413 && status != 422)
		return error_set(error, -EPROTO, "%s; check that the URL is a Pyroscope server's",
				 error->message);
	return strstr(message, "ingestion window") || strstr(message, "too old") ? VERDICT_TOO_OLD
										 : VERDICT_REFUSED;
}

int pyroscope_send(const struct pyroscope *server, struct profile *profile,
		   const struct origin *origin, struct retry *retry, struct error *error)
{
	__autofree char *url = make_url(server, profile, origin), *token = NULL;
	size_t samples = MIN(profile->samples.count, MAX_SAMPLES);
	struct http_request request = { .url = url, .user = server->user };
	struct http_reply reply = { 0 };
	char tenant[320];
	int r = server->token_file ? read_token(server->token_file, &token, error) : 0;

	if (r < 0 || !url)
		return r < 0 ? r : -ENOMEM;
	request.secret = token;
	if (server->tenant) {
		snprintf(tenant, sizeof(tenant), "X-Scope-OrgID: %s", server->tenant);
		request.header = tenant;
	}
	/* A server may be set to a smaller burst, and its answer does not say. Then waiting is no
	 * use. */
	if (retry->rate_limited >= TRIES_AT_FULL_SIZE)
		samples = MAX(samples / 2, MIN_SAMPLES);
	do {
		fold_smallest(profile, samples);
		r = post(server, &request, profile, &reply, error);
	} while (r > 0 && (samples /= 2) >= MIN_SAMPLES);
	retry->after_ns = reply.retry_after_ns;
	retry->rate_limited = r >= 0 && is_rate_limit(&reply) ? retry->rate_limited + 1 : 0;
	if (r < 0)
		return r == -EAGAIN ? VERDICT_LATER : r;
	return judge(&reply, error);
}

#include "cli/fleet/receiver.h"

#include <ctype.h>
#include <endian.h>

#include "lib/file.h"
#include "lib/text.h"

#define MAX_SAMPLES 16000 /* Pyroscope's default limit. */
#define MIN_SAMPLES 16
/* By default its rate limit never admits more than 2 MB at once, unpacked, with labels. */
#define BURST_BYTES 1990000
#define TRIES_AT_FULL_SIZE 3
/* In place of the 200 with which OTLP says that it has refused a profile. */
#define STATUS_REFUSED 0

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

int receiver_check(const struct receiver *server, struct error *error)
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
	if (server->tags.service &&
	    server->tags.service[strspn(server->tags.service, SERVICE_CHARACTERS)])
		return error_set(error, -EINVAL,
				 "--service takes only letters, digits and _ . - /");
	if (server->tenant && !text_is_clean(server->tenant, strlen(server->tenant)))
		return error_set(error, -EINVAL, "--tenant takes one line of text");
	if (server->user && !server->token_file)
		return error_set(error, -EINVAL, "--basic-user needs its password in --token-file");
	json_array_foreach(server->tags.labels, i, label) {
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

static char *make_url(const struct receiver *server, const struct profile *profile)
{
	const struct protocol *protocol = server->protocol;
	size_t length = strlen(server->url), tail = strlen(protocol->path), size;
	char *url = NULL;
	FILE *stream = open_memstream(&url, &size);
	int r;

	if (!stream)
		return NULL;
	while (server->url[length - 1] == '/')
		length--;
	if (length > tail && memcmp(server->url + length - tail, protocol->path, tail) == 0)
		length -= tail;
	fprintf(stream, "%.*s%s", (int)length, server->url, protocol->path);
	r = protocol->write_query ? protocol->write_query(&server->tags, profile, stream) : 0;
	if (fclose(stream) != 0 || r < 0)
		free(TAKE(url));
	return url;
}

/* Merges the smallest stacks into one, [other], so that `most` are left and the total stays right.
 */
static void fold_smallest(struct profile *profile, size_t most)
{
	static const uint32_t other = FRAME_OTHER;
	struct sample *samples = profile->samples.items;
	struct labels labels = *dict_labels(profile->dict, samples->labels);

	if (profile->samples.count <= most)
		return;
	profile_sort_by_value(profile);
	for (; profile->samples.count > most; profile->samples.count--) {
		samples[most - 1].count += samples[profile->samples.count - 1].count;
		samples[most - 1].value += samples[profile->samples.count - 1].value;
	}
	labels.value[LABEL_COMM] = 0; /* The others give its origin. */
	samples[most - 1].labels = dict_add_labels(profile->dict, &labels);
	samples[most - 1].stack = dict_add_stack(profile->dict, &other, 1);
}

static bool is_rate_limit(const struct http_reply *reply)
{
	/* 422 is the server's catch-all, so a rate limit can hide in it. */
	return reply->status == 429 || (reply->status >= 400 && strstr(reply->body, "rate limit"));
}

/* Returns 1 if the server's answer means that the profile is too large, or else 0 or an error. */
static int post(const struct receiver *server, struct http_request *request,
		struct profile *profile, struct http_reply *reply, struct error *error)
{
	__autofree char *body = NULL;
	FILE *stream = open_memstream(&body, &request->size);
	int r = stream ? server->protocol->write_body(&server->tags, profile, stream) : -ENOMEM;
	uint32_t unpacked;

	if (stream && fclose(stream) != 0)
		r = -ENOMEM;
	request->body = body;
	if (r == 0)
		r = http_post(server->http, request, reply, error);
	if (r < 0)
		return r;
	if (server->protocol->read_reply(reply))
		reply->status = STATUS_REFUSED;
	/* gzip ends with the unpacked size. */
	memcpy(&unpacked, body + request->size - sizeof(unpacked), sizeof(unpacked));
	if (is_rate_limit(reply))
		return le32toh(unpacked) > BURST_BYTES;
	return reply->status == 413 ||
	       ((reply->status == 400 || reply->status == 422) &&
		(strstr(reply->body, "max_profile_s") || strstr(reply->body, "body too large")));
}

static int judge(const struct protocol *protocol, const struct http_reply *reply,
		 struct error *error)
{
	const char *message = reply->body;
	__autofree char *line = text_clean(message, MIN(strcspn(message, "\r\n"), 300));
	long status = reply->status;

	if (status >= 200 && status < 300)
		return VERDICT_ACCEPTED;
	if (!line)
		return -ENOMEM;
	if (status == STATUS_REFUSED)
		error_format(error, "the server rejected it%s%s", *line ? ": " : "", line);
	else
		error_format(error, "the server answered %ld%s%s", status, *line ? ": " : "", line);
	if (status == 401 || status == 403)
		return error_set(
			error, -EACCES,
			"%s; it refuses these credentials, so check --token-file, --basic-user and --tenant",
			error->message);
	if (status == 408 || status >= 500 || is_rate_limit(reply))
		return VERDICT_LATER;
	if (status != 400 && status != 413 && status != 422 && status != STATUS_REFUSED)
		return error_set(error, -EPROTO, "%s; %s", error->message, protocol->advice);
	return strstr(message, "ingestion window") || strstr(message, "too old") ? VERDICT_TOO_OLD
										 : VERDICT_REFUSED;
}

int receiver_send(const struct receiver *server, struct profile *profile, struct retry *retry,
		  struct error *error)
{
	__autofree char *url = make_url(server, profile), *token = NULL;
	size_t samples = MIN(profile->samples.count, MAX_SAMPLES);
	struct http_request request = { .url = url,
					.user = server->user,
					.headers = { server->protocol->headers[0],
						     server->protocol->headers[1] } };
	struct http_reply reply = { 0 };
	char tenant[320];
	int r = server->token_file ? read_token(server->token_file, &token, error) : 0;

	if (r < 0 || !url)
		return r < 0 ? r : -ENOMEM;
	request.secret = token;
	if (server->tenant) {
		snprintf(tenant, sizeof(tenant), "X-Scope-OrgID: %s", server->tenant);
		request.headers[2] = tenant;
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
	return judge(server->protocol, &reply, error);
}

#include "cli/fleet/http.h"

#define CURL_DISABLE_TYPECHECK /* Its macros would hide the functions' names. */
#include <curl/curl.h>

#include "lib/library.h"
#include "version.h"

#define CONNECT_SECONDS 10L
#define REQUEST_SECONDS 60L

#define SET_OPTION(http, option, value) LIBRARY(curl_easy_setopt)((http)->handle, option, value)

struct http {
	CURL *handle;
	char failure[CURL_ERROR_SIZE];
};

static size_t keep_start(const char *bytes, size_t one, size_t size, void *data)
{
	struct http_reply *reply = data;
	size_t kept = MIN(size, sizeof(reply->body) - 1 - reply->size);

	memcpy(reply->body + reply->size, bytes, kept);
	reply->size += kept;
	return size;
}

int http_new(const char *ca_file, struct http **ret, struct error *error)
{
	__autofree struct http *http = calloc(1, sizeof(*http));
	int r = http ? library_open("libcurl.so.4", "libcurl4", error) : -ENOMEM;

	if (r < 0)
		return r;
	http->handle = LIBRARY(curl_easy_init)();
	if (!http->handle)
		return -ENOMEM;
	SET_OPTION(http, CURLOPT_USERAGENT, "profctl/" PROFD_VERSION);
	SET_OPTION(http, CURLOPT_ERRORBUFFER, http->failure);
	SET_OPTION(http, CURLOPT_WRITEFUNCTION, keep_start);
	SET_OPTION(http, CURLOPT_NOSIGNAL, 1L);
	SET_OPTION(http, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
	SET_OPTION(http, CURLOPT_TIMEOUT, REQUEST_SECONDS);
	if (ca_file)
		SET_OPTION(http, CURLOPT_CAINFO, ca_file);
	*ret = TAKE(http);
	return 0;
}

void http_free(struct http *http)
{
	if (http)
		LIBRARY(curl_easy_cleanup)(http->handle);
	free(http);
}

static int explain(const struct http *http, CURLcode code, struct error *error)
{
	const char *cause = http->failure[0] ? http->failure : LIBRARY(curl_easy_strerror)(code);

	switch (code) {
	case CURLE_PEER_FAILED_VERIFICATION:
	case CURLE_SSL_CACERT_BADFILE:
		return error_set(error, -EPROTO,
				 "%s; give the server's CA certificate with --ca-file", cause);
	case CURLE_URL_MALFORMAT:
	case CURLE_UNSUPPORTED_PROTOCOL:
		return error_set(error, -EPROTO, "%s; check the URL", cause);
	default:
		return error_set(error, -EAGAIN, "%s", cause);
	}
}

int http_post(struct http *http, const struct http_request *request, struct http_reply *ret,
	      struct error *error)
{
	struct curl_slist *headers = LIBRARY(curl_slist_append)(NULL, "Expect:");
	bool bearer = request->secret && !request->user;
	curl_off_t retry_after = 0;
	const char *type = NULL;
	CURLcode code;

	for (size_t i = 0; headers && i < ARRAY_SIZE(request->headers); i++)
		if (request->headers[i] &&
		    !LIBRARY(curl_slist_append)(headers, request->headers[i]))
			LIBRARY(curl_slist_free_all)(TAKE(headers));
	if (!headers)
		return -ENOMEM;
	*ret = (struct http_reply){ 0 };
	http->failure[0] = '\0';
	SET_OPTION(http, CURLOPT_URL, request->url);
	SET_OPTION(http, CURLOPT_HTTPHEADER, headers);
	SET_OPTION(http, CURLOPT_HTTPAUTH, bearer ? CURLAUTH_BEARER : CURLAUTH_BASIC);
	SET_OPTION(http, CURLOPT_XOAUTH2_BEARER, bearer ? request->secret : NULL);
	SET_OPTION(http, CURLOPT_USERNAME, request->user);
	SET_OPTION(http, CURLOPT_PASSWORD, request->user ? request->secret : NULL);
	SET_OPTION(http, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->size);
	SET_OPTION(http, CURLOPT_POSTFIELDS, request->body);
	SET_OPTION(http, CURLOPT_WRITEDATA, ret);
	code = LIBRARY(curl_easy_perform)(http->handle);
	LIBRARY(curl_slist_free_all)(headers);
	LIBRARY(curl_easy_getinfo)(http->handle, CURLINFO_RESPONSE_CODE, &ret->status);
	/* A status that came is the answer, even if the connection then broke. */
	if (code != CURLE_OK && ret->status < 200)
		return explain(http, code, error);
	LIBRARY(curl_easy_getinfo)(http->handle, CURLINFO_RETRY_AFTER, &retry_after);
	ret->retry_after_ns = CLAMP(retry_after, 0, 3600) * NS_PER_SEC;
	LIBRARY(curl_easy_getinfo)(http->handle, CURLINFO_CONTENT_TYPE, &type);
	ret->is_protobuf = type && strstr(type, "protobuf");
	return 0;
}

/* The parts of a request to `profctl web`, one on each line: Host, Origin, a secret, and options.
 */
#include <assert.h>

#include "cli/web/answer.h"
#include "cli/web/guard.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct guard guard = { "0123456789abcdef0123456789abcdef",
					    .address.loopback = true };
	__autofree char *text = strndup((const char *)data, size);
	char *rest = text;
	const char *host = strsep(&rest, "\n"), *origin = strsep(&rest, "\n");
	const char *secret = strsep(&rest, "\n"), *options[ANSWER_MAX_WORDS + 1] = { 0 };
	json_auto_t *query = NULL;
	struct error error = { 0 };
	int r;

	if (guard_allows_site(&guard, host, origin)) {
		/* No name that a site could own is made only of these. */
		assert(!host[strspn(host, "0123456789abcdefABCDEF.:[]localhostLOCALHOST")]);
		assert(strchr(host, '[') || !strchr(host, '.') || skip_prefix(host, "127."));
		assert(!origin || strcasecmp(origin + strlen("http://"), host) == 0);
	}
	assert(guard_is_secret(&guard, secret) == (secret && streq(secret, guard.secret)));
	for (size_t i = 0; i < ANSWER_MAX_WORDS; i++)
		options[i] = strsep(&rest, "\n");
	r = answer_query(options, &query, &error);
	assert(r == 0 ? json_is_object(query) : r == -EINVAL && error.message[0]);
	return 0;
}

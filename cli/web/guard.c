#include "cli/web/guard.h"

#include <arpa/inet.h>
#include <sys/random.h>

int guard_make_secret(struct guard *guard, struct error *error)
{
	uint8_t bytes[SECRET_BYTES];

	if (getrandom(bytes, sizeof(bytes), 0) != sizeof(bytes))
		return error_set(error, -EIO, "cannot make a secret: %m");
	for (size_t i = 0; i < sizeof(bytes); i++)
		snprintf(guard->secret + 2 * i, 3, "%02x", bytes[i]);
	return 0;
}

/* The name in "NAME", "NAME:PORT" or "[NAME]:PORT". Any port will do: a tunnel may have another. */
static bool split_host(const char *host, char *name, size_t size)
{
	bool bracket = *host == '[';
	size_t length = strcspn(host + bracket, bracket ? "]" : ":");
	const char *rest = host + bracket + length;

	if (!length || length >= size || (bracket && *rest++ != ']'))
		return false;
	snprintf(name, size, "%.*s", (int)length, host + bracket);
	return !*rest || (*rest == ':' && !rest[1 + strspn(rest + 1, "0123456789")]);
}

/*
 * A site can point its own name at this server, and its scripts then count as this page's. It can
 * do that with no address in numbers, and with no name that the user chose.
 */
static bool allows_host(const struct guard *guard, const char *host)
{
	char name[sizeof(guard->address.name)];
	struct in6_addr six;
	struct in_addr four;

	if (!split_host(host, name, sizeof(name)))
		return false;
	if (inet_pton(AF_INET, name, &four) == 1)
		return !guard->address.loopback || ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET;
	if (inet_pton(AF_INET6, name, &six) == 1)
		return !guard->address.loopback || IN6_IS_ADDR_LOOPBACK(&six);
	return strcasecmp(name, "localhost") == 0 || strcasecmp(name, guard->address.name) == 0;
}

bool guard_allows_site(const struct guard *guard, const char *host, const char *origin)
{
	if (!host || !allows_host(guard, host))
		return false;
	return !origin || strcasecmp(skip_prefix(origin, "http://") ?: "", host) == 0;
}

bool guard_is_secret(const struct guard *guard, const char *text)
{
	volatile char difference = 0;

	if (!text || strlen(text) != sizeof(guard->secret) - 1)
		return false;
	for (size_t i = 0; i < sizeof(guard->secret) - 1; i++)
		difference = (char)(difference | (text[i] ^ guard->secret[i]));
	return !difference;
}

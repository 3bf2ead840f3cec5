/*
 * Decides whom `profctl web` answers. The secret keeps out the machine's other users, who can reach
 * any port. The Host and Origin headers keep out other web sites that the user has open.
 */
#pragma once

#include "cli/http/server.h"

#define SECRET_BYTES 16

struct guard {
	char secret[2 * SECRET_BYTES + 1];
	struct http_address address;
};

int guard_make_secret(struct guard *guard, struct error *error);
/* Both headers may be NULL. False if the request was meant for another site, or came from one. */
bool guard_allows_site(const struct guard *guard, const char *host, const char *origin);
/* `text` may be NULL. The time that this takes does not depend on how much of it is right. */
bool guard_is_secret(const struct guard *guard, const char *text);

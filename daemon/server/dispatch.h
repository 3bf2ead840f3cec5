/* From one Varlink message to its replies. */
#pragma once

#include "daemon/server/method.h"

/* Runs a call and sends its replies. Each needs a new thread. Negative: the connection is done. */
int dispatch(struct connection *connection, const json_t *message);
/* Tells a client why it is being dropped, if it will take the words at once. */
void dispatch_refusal(int fd, int code, const char *reason);

/*
 * Calls to the daemon. A client connects when it is first used, and again after the daemon has
 * closed the connection. The daemon's errors come back as -EINVAL (Invalid), -EPERM (Denied),
 * -ENOENT (NotFound), -E2BIG (Limit) or -EIO, with its message; -ENOTCONN means that the daemon
 * could not be reached or went away, so a later call may succeed.
 */
#pragma once

#include "lib/error.h"
#include "lib/json.h"

#define DEFAULT_SOCKET "/run/profd/profd.sock"

struct client;

/*
 * With `file`, a private daemon serves that snapshot or store for as long as the client lives.
 * Otherwise `socket` is used, or if that is NULL $PROFD_SOCKET, or the default.
 */
int client_new(const char *socket, const char *file, struct client **ret);
/*
 * A client of the same daemon, for another thread. If `first` reads a file, it must have made a
 * call, and must make no other while this one lives.
 */
int client_new_beside(const struct client *first, struct client **ret);
void client_free(struct client *client);
DEFINE_CLEANUP(struct client *, client_free)

/* `method` is the full name. `parameters` is borrowed; it and `ret` may be NULL. */
int client_call(struct client *client, const char *method, const json_t *parameters, json_t **ret,
		struct error *error);
/* The same for several replies. `each` borrows all but the last; if it fails, the call ends. */
typedef int (*client_reply_fn)(void *data, const json_t *reply, struct error *error);
int client_stream(struct client *client, const char *method, const json_t *parameters,
		  client_reply_fn each, void *data, json_t **ret, struct error *error);

/*
 * While a call waits, `waiting` is asked ten times a second and after each signal; a negative
 * result abandons the call and is returned from it. It takes the place of the progress line.
 */
void client_on_wait(struct client *client, int (*waiting)(void *data), void *data);
/* The path of the daemon's socket, or NULL if the client reads a file. */
const char *client_socket(const struct client *client);

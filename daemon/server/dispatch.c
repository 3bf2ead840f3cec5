#include "daemon/server/dispatch.h"

#include "daemon/server/interfaces.h"
#include "lib/heap.h"
#include "lib/varlink.h"

/* A query whose reply takes no more memory than this gives up its turn before that is sent. */
#define SHORT_REPLY_BYTES (64 * KIB)

static json_t *varlink_error(const char *name, const char *key, const char *value)
{
	return json_pack("{ss s{so}}", "error", name, "parameters", key, json_clean_string(value));
}

static json_t *daemon_error(int code, const char *message)
{
	const char *name = "io.profd.daemon.Failed";

	if (code == -EINVAL)
		name = "io.profd.daemon.Invalid";
	else if (code == -EPERM)
		name = "io.profd.daemon.Denied";
	else if (code == -ENOENT)
		name = "io.profd.daemon.NotFound";
	else if (code == -E2BIG || code == -ETIME)
		name = "io.profd.daemon.Limit";
	return varlink_error(name, "message", message);
}

void dispatch_refusal(int fd, int code, const char *reason)
{
	json_auto_t *reply = daemon_error(code, reason);

	if (reply)
		varlink_send(fd, reply, 0);
}

static int run_method(struct request *request, const struct method *method, json_t **ret,
		      struct error *error)
{
	struct connection *connection = request->connection;
	int r = 0;

	if ((method->flags & METHOD_ROOT) && !request->privileged)
		return error_set(error, -EPERM,
				 "only root may change what the daemon does; use sudo");
	if ((method->flags & METHOD_COLLECTS) && !request->services->collect)
		return error_set(
			error, -EOPNOTSUPP,
			"this daemon only serves a store (--no-collect); ask one that collects");
	if (method->query || (method->flags & METHOD_LONG))
		r = limits_enter(&request->limits, connection->turns, &connection->cancelled,
				 error);
	if (r < 0)
		return r;
	if (method->call)
		return method->call(request, ret, error);
	r = request_run_query(request, method, ret, error);
	if (!request->limits.refusal && !request->limits.large &&
	    request->limits.json <= SHORT_REPLY_BYTES)
		limits_leave(&request->limits);
	return r;
}

static json_t *answer(struct request *request, const json_t *message)
{
	const char *name = json_text(message, "method"), *dot = strrchr(name, '.');
	const struct interface *interface = dot ? interface_find(name, (size_t)(dot - name)) : NULL;
	const json_t *parameters = json_object_get(message, "parameters");
	json_auto_t *none = json_object(), *result = NULL;
	const struct method *method;
	struct error error = { 0 };
	int r;

	if (!none)
		return NULL;
	if (!dot)
		return varlink_error("org.varlink.service.InvalidParameter", "parameter", "method");
	if (parameters && !json_is_object(parameters) && !json_is_null(parameters))
		return varlink_error("org.varlink.service.InvalidParameter", "parameter",
				     "parameters");
	if (json_flag(message, "upgrade"))
		return varlink_error("org.varlink.service.InvalidParameter", "parameter",
				     "upgrade");
	if (!interface) {
		error_format(&error, "%.*s", (int)(dot - name), name);
		return varlink_error("org.varlink.service.InterfaceNotFound", "interface",
				     error.message);
	}
	for (method = interface->methods; method->name && !streq(method->name, dot + 1); method++)
		continue;
	if (!method->name)
		return varlink_error("org.varlink.service.MethodNotFound", "method", name);

	/* Nobody would read the answer, and nothing would cancel the work. */
	if (method->query && json_flag(message, "oneway"))
		return NULL;
	request->parameters = json_is_object(parameters) ? parameters : none;
	r = run_method(request, method, &result, &error);
	if (r == -ENOENT && interface == &service_interface)
		return varlink_error("org.varlink.service.InterfaceNotFound", "interface",
				     error.message);
	if (r < 0)
		return daemon_error(r, error_text(&error, r));
	return json_pack("{sO}", "parameters", result ? result : none);
}

static int serve(struct request *request, const json_t *message)
{
	json_auto_t *reply = answer(request, message);

	if (request->connection->cancelled)
		return -ECANCELED;
	return json_flag(message, "oneway") ? 0 : request_send(request, reply);
}

int dispatch(struct connection *connection, const json_t *message)
{
	struct request request = {
		.services = connection->services,
		.peer = connection->peer,
		.privileged = connection->peer.uid == 0,
		.more = json_flag(message, "more") && !json_flag(message, "oneway"),
		.connection = connection,
	};
	struct error error;
	int r, limit = 0;

	if (!connection->admitted) {
		dispatch_refusal(
			connection->fd, -EPERM,
			"permission denied: only root and members of the group profd may ask; run 'sudo usermod -aG profd $USER' and log in again");
		return -EPERM;
	}
	r = serve(&request, message);
	if (r == -ENOMEM && request.limits.refusal)
		limit = limits_check(&request.limits, &error);
	limits_leave(&request.limits);
	heap_tidy();
	if (limit < 0) {
		json_auto_t *reply = daemon_error(limit, error.message);

		return reply ? varlink_send(connection->fd, reply, SEND_PATIENCE_MS) : -ENOMEM;
	}
	if (r == -ENOMEM)
		dispatch_refusal(connection->fd, r, "the daemon ran out of memory");
	return r;
}

/* io.profd.metrics */
#include "daemon/server/method.h"

static int totals(struct request *request, json_t **ret, struct error *error)
{
	const struct services *services = request->services;
	json_auto_t *reply = json_pack("{s{}}", "status");
	int r = reply ? services_status(services, json_object_get(reply, "status")) : -ENOMEM;

	if (r == 0)
		r = totals_describe(services->totals, reply);
	if (r == 0)
		*ret = TAKE(reply);
	return r;
}

EMBED(metrics_description, "include/varlink/io.profd.metrics.varlink");

const struct interface metrics_interface = {
	"io.profd.metrics",
	metrics_description,
	(const struct method[]){
		{ "Totals", METHOD_COLLECTS | METHOD_LONG, .call = totals },
		{ 0 },
	},
};

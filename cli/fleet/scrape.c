#include "cli/fleet/scrape.h"

#include "cli/fleet/stop.h"
#include "cli/http/server.h"
#include "lib/log.h"

struct scraper {
	scrape_fn scrape;
	void *data;
};

static struct http_response answer(void *data, const struct http_request *request)
{
	const struct scraper *scraper = data;
	struct error error = { 0 };
	__autofree char *body = NULL;
	FILE *stream;
	size_t size;
	int r;

	if (!streq(request->path, "/metrics"))
		return http_text(404, "profd's metrics are at /metrics.\n");
	stream = open_memstream(&body, &size);
	r = stream ? scraper->scrape(scraper->data, stream, &error) : -ENOMEM;
	if (stream && fclose(stream) != 0)
		r = -ENOMEM;
	if (r < 0)
		return http_text(503, error_text(&error, r));
	return (struct http_response){ 200, "text/plain; version=0.0.4; charset=utf-8",
				       .text = TAKE(body) };
}

int scrape_serve(const char *address, int stop_fd, scrape_fn scrape, void *data,
		 struct error *error)
{
	struct scraper scraper = { scrape, data };
	const struct http_service service = { answer, .data = &scraper };
	__cleanup(http_server_stopp) struct http_server *server = NULL;
	struct http_address bound;
	int r = http_listen(address, &bound, error);

	if (r >= 0)
		r = http_server_start(r, &service, &server, error);
	if (r < 0)
		return r;
	log_info("serving http://%s/metrics", bound.authority);
	while (stop_sleep(stop_fd, NS_PER_DAY) == 0)
		continue;
	return 0;
}

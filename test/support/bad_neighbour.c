/*
 * bad_neighbour.c
 *	  A library to preload into a server: a resolver that hangs, and clashing symbols.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <unistd.h>

extern void *json_object_get(const void *object, const char *key);
extern void *dbopen(const char *file, int flags, int mode, int type, const void *info);

/*
 * For a name, waits while the file RESOLVER_GATE is locked, and then fails.  It asks
 * nobody.  On a backend's own thread nothing could cancel that, so there it aborts.
 */
int
getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
			struct addrinfo **pai)
{
	__typeof__(getaddrinfo) *of_libc = dlsym(RTLD_NEXT, "getaddrinfo");
	const char *path = getenv("RESOLVER_GATE");
	struct addrinfo numeric = req ? *req : (struct addrinfo){0};
	int result;
	int gate;

	numeric.ai_flags |= AI_NUMERICHOST;
	result = of_libc(name, service, &numeric, pai);
	if (result == 0 || (req != NULL && (req->ai_flags & AI_NUMERICHOST)))
		return result;

	prctl(PR_SET_NAME, "lookup");
	if (gettid() == getpid() || path == NULL ||
		(gate = open(path, O_RDONLY | O_CLOEXEC)) < 0 || flock(gate, LOCK_SH) != 0)
		abort();
	close(gate);
	return EAI_NONAME;
}

/* Jansson's, which is not json-c's. */
void *
json_object_get(const void *object, const char *key)
{
	abort();
}

/* Berkeley DB's, which is not FreeTDS's. */
void *
dbopen(const char *file, int flags, int mode, int type, const void *info)
{
	abort();
}

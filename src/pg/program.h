/*
 * program.h
 *	  Running another program from a backend.
 *
 * pgf_run_program() runs a command to its end, and returns its exit status and output.
 * A nonzero status is not an error here, so the caller must check it.
 */
#ifndef PGF_PROGRAM_H
#define PGF_PROGRAM_H

#include "pg/compat.h"

typedef struct PgfProgramResult
{
	int status;			/* as from waitpid() */
	const char *output; /* standard output and standard error, palloc'd */
	const char *errors;
} PgfProgramResult;

/*
 * Runs a command, given as a NULL-terminated argument list, from the server's PATH and
 * without a shell.  The program gets no input and none of our descriptors.  Throws on a
 * cancel, or if the program cannot be started, times out or writes more than
 * "max_bytes" to a stream.  In every case its process group is killed before return.
 */
extern PgfProgramResult pgf_run_program(const char *const *command, int timeout_ms,
										size_t max_bytes);

#endif

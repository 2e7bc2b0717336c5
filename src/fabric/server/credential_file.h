/*
 * credential_file.h
 *	  Files on the database host that hold a secret, a token or a key.
 *
 * Callers read the file again for each new token, so a credential can be rotated
 * without a restart.  "option" is the option that gave the path, for error messages.
 * Results are palloc'd, and both functions can throw.
 */
#ifndef PGF_CREDENTIAL_FILE_H
#define PGF_CREDENTIAL_FILE_H

#include "pg/compat.h"

/* The PEM files that OpenSSL can read, in words for error hints. */
#define PGF_PEM_FORM "PEM in ASCII or UTF-8, with LF or CRLF line ends"

/* Returns the file's bytes, without any byte order mark and followed by a NUL. */
extern const char *pgf_read_credential(const char *option, const char *path,
									   size_t *size);

/* Reads a file that must hold one word.  "noun" says in errors what the word is. */
extern const char *pgf_read_credential_word(const char *option, const char *path,
											const char *noun);

#endif

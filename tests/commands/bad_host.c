/* For LD_PRELOAD. BAD_HOST="NAME FAULT" plants a fault in the ranks on the host of that name, wherever recv()
 * returns much data: "flip" changes a bit of it, and "crash", "stop" and "hang" do so to the rank. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static char fault[8];

__attribute__((constructor)) static void read_plan(void) {
  const char* plan = getenv("BAD_HOST");
  char victim[64];
  char host[64];
  const int is_rank = getenv("LOCKSTEP_RANK") != NULL || getenv("LOCKSTEP_PLUGIN_RANK") != NULL;
  if (!is_rank || plan == NULL || sscanf(plan, "%63s %7s", victim, fault) != 2 ||
      gethostname(host, sizeof host) != 0 || strcmp(host, victim) != 0) {
    fault[0] = '\0';
  }
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) ssize_t recv(int fd, void* data, size_t bytes, int flags) {
  const ssize_t got = recvfrom(fd, data, bytes, flags, NULL, NULL);
  if (got < 1024) return got;
  if (strcmp(fault, "flip") == 0) ((unsigned char*)data)[got - 1] ^= 1;
  if (strcmp(fault, "crash") == 0) raise(SIGKILL);
  if (strcmp(fault, "stop") == 0) raise(SIGSTOP);
  while (strcmp(fault, "hang") == 0) pause();
  return got;
}

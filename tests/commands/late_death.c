/* For LD_PRELOAD. Kills worker 0 of a training job after its last step, at a moment that a signal from
 * outside could miss. LATE_DEATH is "evaluating", once its history has ended, or "saving", just before its
 * weights get their name. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static void die_if_planned(const char* moment) {
  const char* plan = getenv("LATE_DEATH");
  const char* worker = getenv("LOCKSTEP_RANK");
  if (plan != NULL && worker != NULL && strcmp(plan, moment) == 0 && strcmp(worker, "0") == 0) raise(SIGKILL);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) ssize_t write(int fd, const void* data, size_t bytes) {
  static const char end[] = "{\"kind\":\"end\"";
  const ssize_t written = syscall(SYS_write, fd, data, bytes);
  if (bytes >= strlen(end) && memcmp(data, end, strlen(end)) == 0) die_if_planned("evaluating");
  return written;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) int rename(const char* from, const char* to) {
  if (strstr(to, "weights.safetensors") != NULL) die_if_planned("saving");
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

#!/usr/bin/env bash
# One-host (2 virtual nodes), loopback-only Slurm for tests. Run as root.
#   apt-get install -y --no-install-recommends slurmctld slurmd slurm-client munge
#   eval "$(slurm-local.sh start)"; ...; slurm-local.sh stop
set -euo pipefail
D=${SLURM_DIR:-${TMPDIR:-/tmp}/asvfi-slurm}; H=$(hostname -s); N=${SLURM_TEST_NODES:-2}; P=${SLURM_TEST_PORT:-16817}
export SLURM_CONF=$D/slurm.conf
case "${1:-start}" in
start)
  mkdir -p "$D"/{state,spool,munge}; chmod 755 "$D" "$D/munge"
  [ -f "$D/munge/key" ] || mungekey --create --keyfile="$D/munge/key"
  cat > "$SLURM_CONF" <<C
ClusterName=local
SlurmctldHost=$H(127.0.0.1)
SlurmctldPort=$P
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$D/munge/sock
StateSaveLocation=$D/state
SlurmdSpoolDir=$D/spool/%n
SlurmctldPidFile=$D/slurmctld.pid
SlurmdPidFile=$D/slurmd-%n.pid
SlurmctldLogFile=$D/slurmctld.log
SlurmdLogFile=$D/slurmd-%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
JobAcctGatherType=jobacct_gather/none
AccountingStorageType=accounting_storage/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MinJobAge=${SLURM_TEST_MIN_JOB_AGE:-600}
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
ReturnToService=2
KillWait=5
$(for i in $(seq $N); do echo "NodeName=n$i NodeHostname=$H NodeAddr=127.0.0.1 Port=$((P+i)) CPUs=${SLURM_TEST_CPUS:-4} RealMemory=8000"; done)
PartitionName=debug Nodes=ALL Default=YES MaxTime=INFINITE State=UP
PartitionName=short Nodes=ALL MaxTime=5 State=UP
PartitionName=urgent Nodes=ALL PriorityTier=2 MaxTime=INFINITE State=UP
C
  munged --key-file="$D/munge/key" --socket="$D/munge/sock" --pid-file="$D/munged.pid" \
         --log-file="$D/munge/log" --seed-file="$D/munge/seed" --origin=127.0.0.1
  slurmctld -c; for i in $(seq $N); do mkdir -p "$D/spool/n$i"; slurmd -c -N n$i; done
  for _ in $(seq 60); do [ "$(sinfo -h -o %T 2>/dev/null)" = idle ] && { echo "export SLURM_CONF=$SLURM_CONF ASVFI_TEST_SLURM=1"; exit 0; }; sleep .5; done
  tail "$D"/*.log; exit 1;;
stop)
  for f in "$D"/slurmd-*.pid "$D/slurmctld.pid" "$D/munged.pid"; do
    [ -f "$f" ] || continue; pid=$(cat "$f")
    case "$(cat /proc/$pid/comm 2>/dev/null)" in slurmd|slurmctld|munged) ;; *) continue;; esac
    kill "$pid"; for _ in $(seq 50); do kill -0 "$pid" 2>/dev/null || break; sleep .1; done
  done;;
esac

//! Where particular programs take a secret that no name gives away.

use self::Place::{After, Glued, Harmless, Leading, Operands, Value};
use crate::model::privacy::lazy::{Pattern, WordSet};

/// Where a command has its secret. An option's pattern matches the start of a word.
pub enum Place {
    /// `-p X`, `-pX` or `--option=X`.
    Value(Pattern),
    /// Only `-pX`: alone, the option makes the program ask.
    Glued(Pattern),
    /// A value among the options before the first operand, which is a command with options of its own.
    Leading(Pattern),
    /// The part of the value after this byte, as in `-u user:X`.
    After(u8, Pattern),
    /// Every operand after the first this many.
    Operands(usize),
    /// An option that has a secret's name, and is none in this program.
    Harmless(Pattern),
}

pub struct Rule {
    pub programs: WordSet,
    /// If there are any, the rule holds only after one of these words, which may have `.NAME` added.
    pub subcommands: WordSet,
    pub place: Place,
}

const fn rule(programs: &'static str, subcommands: &'static str, place: Place) -> Rule {
    Rule { programs: WordSet::new(programs), subcommands: WordSet::new(subcommands), place }
}

const fn option(pattern: &'static str) -> Pattern {
    Pattern::new(pattern)
}

const MYSQL: &str = "mysql mysqldump mysqladmin mysqlimport mysqlcheck mysqlshow mysqlslap mysqlpump mysqlbinlog \
                     mysqlsh mysql_upgrade mariadb mariadb-dump mariadb-admin mariadb-check mariabackup xtrabackup";
const MONGO: &str = "mongo mongosh mongodump mongorestore mongoexport mongoimport mongostat mongotop mongofiles";
const REDIS: &str = "redis-cli redis-benchmark valkey-cli keydb-cli";
const LDAP: &str = "ldapsearch ldapadd ldapmodify ldapdelete ldappasswd ldapwhoami ldapcompare ldapmodrdn";
const REGISTRY_CLIENTS: &str = "docker podman buildah nerdctl skopeo helm oras crane singularity apptainer";

pub static RULES: [Rule; 57] = [
    // Databases and queues.
    rule(MYSQL, "", Glued(option("^-p"))),
    rule("mysqladmin mariadb-admin", "password", Operands(0)),
    rule(MONGO, "", Value(option("^-p"))),
    rule("cqlsh cypher-shell mycli mydumper myloader beeline rabbitmqadmin", "", Value(option("^-p"))),
    rule("sqlcmd bcp osql tsql mssql-cli mosquitto_pub mosquitto_sub", "", Value(option("^-P"))),
    rule("sqlplus expdp impdp rman sqlldr", "", After(b'/', option("^(?:userid=)?"))),
    rule(REDIS, "", Value(option("^-a"))),
    rule(REDIS, "AUTH auth", Operands(0)),
    rule("rabbitmqctl", "add_user change_password authenticate_user", Operands(1)),
    rule("etcdctl", "", After(b':', option("^--user"))),
    rule("influx", "", Value(option("^-[pt]$"))),
    // HTTP and file transfer.
    rule("curl", "", After(b':', option("^(?:-[sSfLkviIgGnNO#]*[uUE]|--user|--proxy-user|--cert)"))),
    rule("curl", "", After(b'=', option("^-[sSfLkviIgGnNO#]*b"))),
    rule("http https xh", "", After(b':', option("^-a"))),
    rule("ab", "", After(b':', option("^-[AP]"))),
    rule("lftp", "", After(b',', option("^-u"))),
    rule("smbclient rpcclient smbget smbcacls net", "", After(b'%', option("^(?:-U|--user)"))),
    rule("mc mcli", "alias", Operands(4)),
    rule("rclone", "obscure", Operands(0)),
    // Logins.
    rule("sshpass", "", Leading(option("^-p"))),
    rule("plink pscp psftp", "", Value(option("^-pw"))),
    rule("xfreerdp xfreerdp3 wlfreerdp", "", Glued(option("^/p:"))),
    rule("ipmitool", "", Value(option("^-P"))),
    rule("rdesktop racadm ncftp ncftpget ncftpput twine useradd usermod", "", Value(option("^-p"))),
    rule(LDAP, "", Value(option("^-[xLZv]*w"))),
    rule("ldappasswd slappasswd", "", Value(option("^-s"))),
    rule("snmpget snmpwalk snmpset snmpbulkwalk", "", Value(option("^-[cAX]"))),
    rule("nmcli", "password wifi-sec.psk", Leading(option("^"))),
    rule("wpa_passphrase", "", Operands(1)),
    rule("htpasswd", "-b -bc -cb -bB -Bb -bm -bcB -cbB -Bbc -bBc -Bcb -cBb", Operands(2)),
    rule("htpasswd", "-nb -bn -nbB -nBb -Bbn -Bnb -bnB -bBn -nbm -nbs -bnBC -nbBC", Operands(1)),
    // Registries, clouds and experiment trackers.
    rule(REGISTRY_CLIENTS, "login", Value(option("^-p"))),
    rule("az oc cf", "login", Value(option("^-p"))),
    rule("poetry uv hatch", "publish", Value(option("^-[pat]"))),
    rule("poetry", "http-basic", Operands(1)),
    rule("poetry", "pypi-token", Operands(0)),
    rule("kaggle", "key", Value(option("^(?:-v|--value)"))),
    rule("wandb swanlab cargo vault bao", "login", Operands(0)),
    rule("vault bao", "unseal", Operands(0)),
    rule("ngrok", "authtoken add-authtoken add-api-key", Operands(0)),
    rule("dotnet nuget", "push", Value(option("^-k"))),
    rule("doctl flyctl vercel codecov", "", Value(option("^-t"))),
    rule("gh", "secret", Value(option("^(?:-b|--body)"))),
    rule("aws az", "put-parameter secret", Value(option("^--value"))),
    rule("kubectl oc", "secret", After(b'=', option("^--from-literal"))),
    // Archives and keys.
    rule("zip unzip zipcloak", "", Value(option("^-[rqjoeuvmnt0-9]*P"))),
    rule("7z 7za 7zr 7zz rar unrar", "", Glued(option("^-h?p"))),
    rule("openssl", "", Value(option("^-(?:k|K|pass|passin|passout|hmac|macopt)$"))),
    rule("openssl", "passwd", Operands(0)),
    rule("ssh-keygen", "", Value(option("^-q?[NP]"))),
    rule("keytool", "", Value(option("^-new$"))),
    rule("pdftk", "input_pw owner_pw user_pw", Leading(option("^"))),
    // Look-alikes.
    rule("sort gsort jq", "", Harmless(option("^--key"))),
    rule("psql pg_dump pg_dumpall pg_restore createdb dropdb createuser", "", Harmless(option("^--password$"))),
    rule("aws", "s3api secretsmanager", Harmless(option("^--(?:key|secret-id)"))),
    rule("docker podman buildah", "build", Harmless(option("^--secret"))),
    rule("gcloud", "secrets", Harmless(option("^--secret"))),
];

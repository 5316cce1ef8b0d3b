import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.util.ConverterUtils;

import java.security.PrivilegedExceptionAction;

/** Writes token files for the user guest into the working directory, as a scheduler that acts for guest does. */
public class Tokens {
    static final YarnConfiguration SETTINGS = new YarnConfiguration();
    static final String RENEWER = "hadoop";

    public static void main(String[] arguments) throws Exception {
        UserGroupInformation guest = UserGroupInformation.createProxyUser("guest", UserGroupInformation.getLoginUser());
        Token<?> hdfs = guest.doAs((PrivilegedExceptionAction<Token<?>>) () -> FileSystem.get(SETTINGS).getDelegationToken(RENEWER));
        Token<?> yarn = guest.doAs((PrivilegedExceptionAction<Token<?>>) Tokens::ofResourceManager);
        write("both", hdfs, yarn);
        write("only-hdfs", hdfs);
        write("only-yarn", yarn);
        write("two-users", hdfs, ofResourceManager());
    }

    static Token<?> ofResourceManager() throws Exception {
        try (YarnClient client = YarnClient.createYarnClient()) {
            client.init(SETTINGS);
            client.start();
            Text service = ClientRMProxy.getRMDelegationTokenService(SETTINGS);
            return ConverterUtils.convertFromYarn(client.getRMDelegationToken(new Text(RENEWER)), service);
        }
    }

    static void write(String name, Token<?>... tokens) throws Exception {
        Credentials all = new Credentials();
        for (Token<?> token : tokens) {
            all.addToken(token.getService(), token);
        }
        all.writeTokenStorageFile(new Path(new java.io.File(name).toURI()), SETTINGS);
    }
}

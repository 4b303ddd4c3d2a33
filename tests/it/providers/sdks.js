// Prints whether each provider's own SDK accepts a delivery, and whether it accepts its former secret and body.

/**
 * @typedef {{provider: string, headers: [string, string][], params: Record<string, string>}} Sent
 * @typedef {Sent & {secret: string, body: string, former_secret: string, former_body: string}} Delivery
 */

// The SDKs are found through NODE_PATH, where the type checker does not look.
// @ts-expect-error
const [load, file] = [require, process.argv[2]];

/**
 * @param {Sent} sent
 * @param {string} secret
 * @param {string} body
 * @returns {boolean}
 */
function accepts({ provider, headers, params }, secret, body) {
  const header = Object.fromEntries(headers);
  const form = Object.fromEntries(new URLSearchParams(body));
  switch (provider) {
    case "alipay": {
      const { AlipaySdk } = load("alipay-sdk");
      return new AlipaySdk({ appId: "1", privateKey: "unused", alipayPublicKey: secret }).checkNotifySignV2(form);
    }
    case "ecpay": {
      const Helper = load("ecpay_aio_nodejs/lib/ecpay_payment/helper");
      const helper = new Helper({ MercProfile: { MerchantID: "1", HashKey: secret, HashIV: params.hash_iv } });
      const { CheckMacValue, ...signed } = form;
      return helper.gen_chk_mac_value(signed) === CheckMacValue;
    }
    case "cashfree": {
      // Its constructor would set up the reporting of errors to Cashfree.
      const verify = load("cashfree-pg").Cashfree.prototype.PGVerifyWebhookSignature;
      const client = { XClientSecret: secret };
      return returns(() => verify.call(client, header["x-webhook-signature"], body, header["x-webhook-timestamp"]));
    }
    case "paymongo": {
      const event = { payload: body, signatureHeader: header["Paymongo-Signature"], webhookSecretKey: secret };
      return returns(() => load("paymongo-node")("unused").webhooks.constructEvent(event));
    }
    default:
      throw new Error(provider);
  }
}

/** @param {() => unknown} check */
function returns(check) {
  try {
    check();
    return true;
  } catch {
    return false;
  }
}

/** @type {Delivery[]} */
const deliveries = JSON.parse(load("node:fs").readFileSync(file, "utf8"));
const verdicts = deliveries.map((it) => [
  it.provider,
  accepts(it, it.secret, it.body),
  accepts(it, it.former_secret, it.former_body),
]);
console.log(JSON.stringify(verdicts));

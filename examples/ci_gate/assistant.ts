// The application: a shop's assistant. It quotes a policy, or has the model in CHAT_MODEL answer from them all.

const POLICIES: [RegExp, string][] = [
  [/退款/, "收到退货后，退款在3个工作日内原路退回。"],
  [/退货/, "签收后7天内可以退货，请保留吊牌和包装。"],
  [/发货/, "付款后48小时内发货，节假日顺延。"],
  [/运费|包邮/, "订单满99元包邮，未满收取8元运费。"],
  [/发票/, "可以在“我的订单”里申请电子发票。"],
  [/保修/, "电子产品保修12个月。"],
  [/客服/, "人工客服每天9:00至21:00在线。"],
  [/地址/, "发货前可以在“我的订单”里修改地址。"],
  [/支付/, "支持微信、支付宝和银行卡。"],
];

export async function answer(question: string): Promise<string> {
  const { CHAT_MODEL, OPENAI_API_KEY, OPENAI_BASE_URL = "https://api.openai.com/v1" } = process.env;
  if (!CHAT_MODEL) return POLICIES.find(([topic]) => topic.test(question))?.[1] ?? "抱歉，请联系人工客服。";

  const messages = [
    { role: "system", content: `请只根据以下规定，用一句话回答。\n${POLICIES.map(([, text]) => text).join("\n")}` },
    { role: "user", content: question },
  ];
  const response = await fetch(`${OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { authorization: `Bearer ${OPENAI_API_KEY}`, "content-type": "application/json" },
    body: JSON.stringify({ model: CHAT_MODEL, messages }),
  });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()).choices[0].message.content;
}
